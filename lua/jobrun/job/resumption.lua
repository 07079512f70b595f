-- Plans a run that goes on in an earlier run's directory. The values are the stored ones; the hooks,
-- which no file can store, come from the config again.
local description = require "jobrun.job.description"
local directory = require "jobrun.run.directory"
local fs = require "jobrun.base.fs"
local glob = require "jobrun.base.glob"
local keypath = require "jobrun.data.keypath"
local plan = require "jobrun.job.plan"
local refusal = require "jobrun.base.refusal"
local text = require "jobrun.base.text"
local tree = require "jobrun.data.tree"

local resumption = {}

---@param node jobrun.Node
---@param key string
---@return boolean
local function has_template_over(node, key)
  for _, part in pairs(node.items or node.fields or {}) do
    if has_template_over(part, key) then
      return true
    end
  end
  return tree.is_template(node) and node.value:find("%${[^}]*%f[%w_.]" .. key:gsub("%p", "%%%0") .. "%f[^%w_]") ~= nil
end

---The stored values are final, so an override doesn't reach those that were made from it.
---@param merged jobrun.Node
---@param overrides jobrun.Override[]
local function warn_of_stale_values(merged, overrides)
  for _, override in ipairs(overrides) do
    local key = override.key == "launch.ranks_per_node" and "world_size" or override.key
    for _, name in ipairs(merged.keys or {}) do
      if name ~= "name" and has_template_over(merged.fields[name], key) then
        local message = "jobrun: warning: `%s` keeps what was worked out from the earlier %s; override it too\n"
        io.stderr:write(message:format(text.excerpt(name), text.excerpt(key)))
      end
    end
  end
end

---@param status jobrun.Status
---@param stored jobrun.Node
---@param overrides jobrun.Override[]
---@return jobrun.Node
local function with_code(status, stored, overrides)
  local found = require("jobrun.job.problems").new()
  found.warn = function() end
  local merged = status.config
    and fs.kind(status.config) == "file"
    and require("jobrun.job.layers").load(status.config, nil, found)
  local root, hooks = tree.copy(stored), merged and merged.fields.hooks
  for _, name in ipairs(not root.fields.hooks and status.hooks or {}) do
    if name ~= "configure" and not (hooks and hooks.fields and hooks.fields[name]) then
      refusal.raise(
        "the run's hook `%s` came from %s, which %s; put it back",
        name,
        status.config,
        merged and "no longer has it" or "is gone"
      )
    end
  end
  if merged then
    warn_of_stale_values(merged, overrides)
  end
  if hooks and hooks.keys then
    tree.put(root, "hooks", hooks)
  end
  if merged and merged.fields.options then
    tree.put(root, "options", merged.fields.options)
  end
  return root
end

---@param request jobrun.Request It is changed to describe the earlier run.
---@param dir string
---@return jobrun.Run
function resumption.plan(request, dir)
  local status = directory.read_status(dir)
  if not status then
    local hint = #glob.all(dir .. "/*/status.json") > 0 and "; give one of the runs inside it" or fs.spelling_hint(dir)
    refusal.raise("%s is no run directory: it has no readable status.json%s", dir, hint)
  elseif #request.sweeps > 0 then
    refusal.raise("a run that goes on can't become a sweep")
  end
  ---@cast status jobrun.Status
  if status.cwd ~= fs.absolute(".") then
    io.stderr:write(
      ("jobrun: warning: the run began in %s, and its relative paths now start from here\n"):format(
        text.excerpt(tostring(status.cwd), 1000)
      )
    )
  end
  require("jobrun.job.modules").search_in(status.config and fs.split(status.config) or ".")
  require("jobrun.job.modules").search_in(".")
  local stored = require("jobrun.data.file").read({ name = dir .. "/config.yaml", layer = 1 }, function() end)
  if not stored.keys then
    refusal.raise("%s/config.yaml is damaged: it holds no description", dir)
  end
  request.root, request.is_resumption = with_code(status, stored, request.overrides), true
  request.command, request.config, request.invocation = "run", status.config, status.invocation
  request.args = #request.args > 0 and request.args or status.args or {}
  request.dir = fs.absolute(dir)
  local run = plan.runs(description.read(request))[1]
  run.earlier = status
  return run
end

---Runs of this Slurm job that were started by the same command, by their number in a sweep.
---@param job jobrun.Description
---@return table<integer, string>
local function find_earlier(job)
  local draft = job:draft {}
  local given = job
    :resolver(draft.root, draft.declarations, { problems = require("jobrun.job.problems").new(true) })
    :get("launch.dir")
  -- The folder's name may hold the time, so its neighbours are searched too.
  local parent = given and not tree.is_absent(given) and fs.split((fs.expand_home(given.value):gsub("/+$", "")))
    or keypath.get(draft.root, "launch.dir") and "**"
    or "runs/*"
  local found = {}
  for _, pattern in ipairs { "/*/status.json", "/*/*/status.json", "/.*/status.json", "/.*/*/status.json" } do
    for _, path in ipairs(glob.all(parent .. pattern)) do
      local status = refusal.catch(directory.read_status, (fs.split(path)))
      if status and status.slurm_job == os.getenv("SLURM_JOB_ID") and status.invocation == job.request.invocation then
        found[status.number or 1] = fs.split(path)
      end
    end
  end
  return found
end

---Slurm has started the job's script again.
---@param job jobrun.Description
---@return jobrun.Run[]
function resumption.after_requeue(job)
  local request, earlier = job.request, find_earlier(job)
  local function resumed(dir)
    local own = { overrides = {}, sweeps = {}, late_flags = {}, args = request.args, parent = request.parent }
    -- Flags say where this process stands, which the stored description says only of node 0.
    for _, override in ipairs(request.overrides) do
      own.overrides[#own.overrides + 1] = override.key:find("^launch%.") and override or nil
    end
    return resumption.plan(own, dir)
  end
  if earlier[1] and not directory.read_status(earlier[1]).number then
    return { resumed(earlier[1]) }
  end
  local runs = plan.runs(job)
  for number, run in ipairs(runs) do
    if earlier[number] then
      runs[number] = resumed(earlier[number])
      runs[number].combination, runs[number].number = run.combination, number
    elseif earlier[1] then
      run.dir = fs.join(fs.absolute((fs.split(earlier[1]))), select(2, fs.split(run.dir)))
    end
  end
  return runs
end

return resumption
