-- The batch script of `jobrun submit`.
local fs = require "jobrun.internal.base.fs"
local lazy = require "jobrun.internal.base.lazy"
local text = require "jobrun.internal.base.text"
local tree = require "jobrun.internal.data.tree"

local keypath = lazy "jobrun.internal.data.keypath"

local sbatch = {}

---@param run jobrun.Run
---@param runs jobrun.Run[]
---@return string[] names
---@return table<string, any> values
local function flags_of(run, runs)
  local launch = run.tree.fields.launch
  local ranks, is_sweep = launch.fields.ranks_per_node.value, #run.combination > 0
  local folder = (is_sweep and fs.split(run.dir) or run.dir):gsub("%%", "%%%%")
  local names = { "job-name", "nodes", "ntasks-per-node", "cpus-per-task", "chdir", "output", "open-mode", "array" }
  local values = {
    ["job-name"] = is_sweep and run.description.stem or run.tree.fields.name.value,
    nodes = tostring(launch.fields.nodes.value):gsub(":", "-"),
    ["ntasks-per-node"] = 1,
    ["cpus-per-task"] = math.type(ranks) and ranks or false,
    chdir = fs.absolute("."),
    output = folder .. (is_sweep and "/slurm-%A_%a.out" or "/slurm-%j.out"),
    ["open-mode"] = "append",
    array = is_sweep and "1-" .. #runs,
  }
  local parallel = launch.fields.parallel
  if is_sweep and parallel and math.type(parallel.value) then
    values.array = values.array .. "%" .. parallel.value
  end
  local given = launch.fields.slurm
  if not (given and given.keys) then
    return names, values
  end
  for _, key in ipairs(given.keys) do
    local name, node = key:gsub("_", "-"), given.fields[key]
    if name ~= "setup" then
      if values[name] == nil then
        names[#names + 1] = name
      end
      values[name] = not tree.is_absent(node) and node.value
    end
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
  lines[#lines + 1] = ("exec srun %s resume %s\n"):format(text.shell_word(program), dir)
  return table.concat(lines, "\n")
end

return sbatch
