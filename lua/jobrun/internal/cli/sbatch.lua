-- The batch script of `jobrun submit`.
local fs = require "jobrun.internal.base.fs"
local lazy = require "jobrun.internal.base.lazy"
local text = require "jobrun.internal.base.text"
local tree = require "jobrun.internal.data.tree"

local keypath = lazy "jobrun.internal.data.keypath"

local sbatch = {}

---@param values table<string, any> sbatch's flags.
---@return integer?
local function gpus_per_node(values)
  local written = values["gpus-per-node"] or values["gpus-per-task"] or values.gpus
  written = written or tostring(values.gres):match("%f[%w]gpu%f[%W][^,]*")
  local count = 0
  for kind in tostring(written or ""):gmatch("[^,]+") do
    count = count + (math.tointeger(tonumber(kind:match("[^:]*$"))) or 1)
  end
  if written and written == values.gpus then
    count = -(-count // tonumber(values.nodes:match("%d+")))
  end
  return count > 0 and count or nil
end

---Slurm gives a task one core unless it is asked, and each task here has a node's ranks.
---@param ranks integer|string
---@param values table<string, any> sbatch's flags.
---@return integer?
local function cores_per_node(ranks, values)
  -- sbatch refuses this flag beside the first, and beside the second it would leave the other cores idle.
  if values["cpus-per-gpu"] or values.exclusive == true then
    return nil
  end
  return math.type(ranks) and ranks --[[@as integer]] or gpus_per_node(values)
end

---@param run jobrun.Run
---@param runs jobrun.Run[]
---@return string[] names
---@return table<string, any> values
local function flags_of(run, runs)
  local launch = run.tree.fields.launch
  local ranks, is_sweep = launch.fields.ranks_per_node.value, #run.combination > 0
  local is_elastic = not math.type(launch.fields.nodes.value)
  local folder = (is_sweep and fs.split(run.dir) or run.dir):gsub("%%", "%%%%")
  local names =
    { "job-name", "nodes", "ntasks-per-node", "cpus-per-task", "chdir", "output", "open-mode", "array", "no-kill" }
  local values = {
    ["job-name"] = is_sweep and run.description.stem or run.tree.fields.name.value,
    nodes = tostring(launch.fields.nodes.value):gsub(":", "-"),
    -- Beside a range, Slurm would make MIN tasks of it. One on each node is its default.
    ["ntasks-per-node"] = not is_elastic and 1,
    ["no-kill"] = is_elastic,
    chdir = fs.absolute("."),
    output = folder .. (is_sweep and "/slurm-%A_%a.out" or "/slurm-%j.out"),
    ["open-mode"] = "append",
    array = is_sweep and "1-" .. #runs,
  }
  local parallel = launch.fields.parallel
  if is_sweep and parallel and math.type(parallel.value) then
    values.array = values.array .. "%" .. parallel.value
  end
  local given = launch.fields.slurm or {}
  for _, key in ipairs(given.keys or {}) do
    local name, node = key:gsub("_", "-"), given.fields[key]
    if name ~= "setup" then
      if values[name] == nil and name ~= "cpus-per-task" then
        names[#names + 1] = name
      end
      values[name] = not tree.is_absent(node) and node.value
    end
  end
  if values["cpus-per-task"] == nil then
    values["cpus-per-task"] = cores_per_node(ranks, values)
  end
  return names, values
end

---@param value any
---@return string
local function as_directive_word(value)
  local word = tostring(value):gsub("%c", " ")
  if word:find("^[%w_./=:,+@%%-]+$") then
    return word
  end
  return '"' .. word:gsub('["\\]', "\\%0") .. '"'
end

---@param runs jobrun.Run[]
---@param program string jobrun itself.
---@return string
function sbatch.script(runs, program)
  local lines, names, values = { "#!/bin/bash" }, flags_of(runs[1], runs)
  for _, name in ipairs(names) do
    if values[name] == true then
      lines[#lines + 1] = "#SBATCH --" .. name
    elseif values[name] then
      lines[#lines + 1] = ("#SBATCH --%s=%s"):format(name, as_directive_word(values[name]))
    end
  end
  lines[#lines + 1] = "set -e"
  local setup = keypath.get(runs[1].tree, "launch.slurm.setup")
  if setup and setup.items then
    for _, line in ipairs(setup.items) do
      lines[#lines + 1] = line.value
    end
  end
  lines[#lines + 1] = [[export JOBRUN_TOKEN="${JOBRUN_TOKEN:-$(od -An -N16 -tx1 /dev/urandom | tr -d ' \n')}"]]
  lines[#lines + 1] = [[[ -z "${SLURM_CPUS_PER_TASK-}" ] || export SRUN_CPUS_PER_TASK="$SLURM_CPUS_PER_TASK"]]
  local dir = text.shell_word(runs[1].dir)
  if #runs[1].combination > 0 then
    lines[#lines + 1], dir = "dirs=(", '"${dirs[SLURM_ARRAY_TASK_ID - 1]}"'
    for _, run in ipairs(runs) do
      lines[#lines + 1] = "  " .. text.shell_word(run.dir)
    end
    lines[#lines + 1] = ")"
  end
  -- With sbatch's --export=NONE, srun would drop what `setup` has set, and the token.
  local srun = "srun --export=ALL" .. (values["no-kill"] and " --no-kill --kill-on-bad-exit=0 --wait=0" or "")
  lines[#lines + 1] = ("exec %s %s resume %s\n"):format(srun, text.shell_word(program), dir)
  return table.concat(lines, "\n")
end

return sbatch
