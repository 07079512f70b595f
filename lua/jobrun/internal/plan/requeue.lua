-- Finds the run or sweep of a command that Slurm or Kubernetes has started again, and plans what is left of it.
local fs = require "jobrun.internal.base.fs"
local glob = require "jobrun.internal.base.glob"
local keypath = require "jobrun.internal.data.keypath"
local lazy = require "jobrun.internal.base.lazy"
local plan = require "jobrun.internal.plan"
local problems = require "jobrun.internal.config.problems"
local system = require "jobrun.internal.c.system"
local tree = require "jobrun.internal.data.tree"
local user_error = require "jobrun.internal.base.user_error"

local resumption = lazy "jobrun.internal.plan.resumption"
local sweep_folder = lazy "jobrun.internal.rundir.sweep_folder"
local sweep_resumption = lazy "jobrun.internal.plan.sweep_resumption"

local requeue = {}

local STDIN = 0

-- What `exec` makes of the flags that place its nodes.
local EXECS_SETTINGS = { "nodes", "ranks_per_node", "rendezvous", "interface", "id", "env" }

---@class jobrun.EarlierRun
---@field dir string
---@field status jobrun.Status

---@param origin jobrun.Origin
---@param request jobrun.Request
---@return boolean
local function has_same_command(origin, request)
  return origin.slurm_job == os.getenv("SLURM_JOB_ID") and origin.invocation == request.invocation
end

---A pod is not told that it has run before, and one that a person works in repeats commands on purpose.
---@param earlier jobrun.EarlierRun
---@param given? string `launch.dir`
---@return boolean
local function is_this_pods(earlier, given)
  local is_batch = os.getenv("JOB_COMPLETION_INDEX") or os.getenv("PET_NNODES")
  local folder = fs.absolute(earlier.status.number and fs.split(earlier.dir) or earlier.dir)
  return os.getenv("JOBRUN_JOB_ID") ~= nil
    or is_batch and earlier.status.host == system.host()
    or given ~= nil and fs.absolute(given) == folder and not system.terminal_width(STDIN)
end

---@param job jobrun.Description
---@return string parent A pattern for the folders that may hold its runs.
---@return string? given `launch.dir`
local function place_of(job)
  local draft = job:draft {}
  local given = job:resolver(draft.root, draft.declarations, { problems = problems.new(true) }):get("launch.dir")
  if given and not tree.is_absent(given) then
    local dir = fs.expand_home(given.value):gsub("/+$", "")
    -- The folder's name may hold the time, so its neighbours are searched too.
    return fs.split(dir), dir
  end
  return keypath.get(draft.root, "launch.dir") and os.getenv("SLURM_JOB_ID") and "**" or "runs/*"
end

---@param job jobrun.Description
---@return jobrun.EarlierRun[] runs Of the same command, the latest last.
local function find_earlier(job)
  local parent, given = place_of(job)
  local found, trouble, in_slurm = {}, nil, os.getenv("SLURM_JOB_ID")
  for _, pattern in ipairs { "/*", "/*/*", "/.*", "/.*/*" } do
    local paths, problem = glob.all(parent .. pattern .. "/config.yaml")
    for _, path in ipairs(paths) do
      local dir = fs.split(path)
      local status, reason = user_error.catch(resumption.find_status, dir)
      local earlier = status and has_same_command(status, job.request) and { dir = dir, status = status }
      if earlier and (in_slurm or is_this_pods(earlier, given)) then
        table.insert(found, earlier)
      elseif not status and reason and fs.is_writable(dir) then
        problem = reason
      end
    end
    trouble = trouble or problem
  end
  if trouble and not found[1] and in_slurm then
    user_error.raise("Slurm has requeued the job, and its run may be one that can't be read: %s", trouble)
  end
  table.sort(found, function(a, b)
    return tostring(a.status.started) .. a.dir < tostring(b.status.started) .. b.dir
  end)
  return found
end

---Flags say where this process stands, which the stored description says only of node 0, and of the last start.
---@param request jobrun.Request
---@return jobrun.Request request For a resume.
local function with_only_flags(request)
  local own = {}
  for key, value in pairs(request) do
    own[key] = value
  end
  own.overrides, own.sweeps, own.late_flags = {}, {}, {}
  for _, key in ipairs(request.is_exec and EXECS_SETTINGS or {}) do
    local node = keypath.get(assert(request.root), "launch." .. key)
    if node then
      table.insert(own.overrides, { key = "launch." .. key, value = node, source = node.source, adds = true })
    end
  end
  for _, override in ipairs(request.overrides) do
    if keypath.split(override.key)[1] == "launch" then
      table.insert(own.overrides, override)
    end
  end
  return own
end

---@param request jobrun.Request
---@param folder string
---@return jobrun.Sweep? sweep If its file lists this command's runs.
---@return jobrun.SweepEntry[] left
local function stored_sweep_in(request, folder)
  local sweep, left, is_stored = sweep_folder.read(folder), {}, false
  for _, entry in ipairs(sweep and sweep.entries or {}) do
    if entry.origin and has_same_command(entry.origin, request) then
      is_stored, left[#left + 1] = true, not sweep_folder.has_succeeded(entry) and entry or nil
    end
  end
  return is_stored and sweep or nil, left
end

---For a sweep that has no file, or has nothing left.
---@param job jobrun.Description
---@param found jobrun.EarlierRun[]
---@param folder string
---@return jobrun.Run[]
local function plan_beside(job, found, folder)
  local runs, by_number = plan.runs(job), {}
  for _, earlier in ipairs(found) do
    by_number[earlier.status.number or 0] = earlier.dir
  end
  for number, run in ipairs(runs) do
    if by_number[number] then
      runs[number] = resumption.plan(with_only_flags(job.request), by_number[number])
      runs[number].combination, runs[number].number = run.combination, number
    else
      run.dir = fs.join(folder, select(2, fs.split(run.dir)))
    end
  end
  return runs
end

---@param dir string
local function warn_if_guessed(dir)
  if not (os.getenv("SLURM_JOB_ID") or os.getenv("JOBRUN_JOB_ID")) then
    local warning = "jobrun: warning: this pod seems to have been restarted, so %s goes on with its stored description, "
      .. "whatever the config says now; to start anew, give another --dir or JOBRUN_JOB_ID\n"
    io.stderr:write(warning:format(dir))
  end
end

---The stored values hold, such as the seed that was drawn.
---@param job jobrun.Description Its request gets the sweep, if one goes on.
---@return jobrun.Run[]? runs Nil if the command is new.
function requeue.plan(job)
  local request, in_slurm = job.request, os.getenv("SLURM_JOB_ID")
  if in_slurm and (tonumber(os.getenv("SLURM_RESTART_COUNT")) or 0) <= 0 then
    return nil
  end
  local found = find_earlier(job)
  local latest = found[#found]
  if latest and not latest.status.number then
    if not in_slurm and latest.status.state == "succeeded" then
      return nil
    end
    warn_if_guessed(latest.dir)
    return { resumption.plan(with_only_flags(request), latest.dir) }
  end
  -- No run of a sweep need have begun.
  local folder = latest and fs.absolute((fs.split(latest.dir))) or select(2, place_of(job))
  if not folder then
    return nil
  end
  local sweep, left = stored_sweep_in(request, fs.absolute(folder))
  if sweep and left[1] then
    warn_if_guessed(folder)
    request.sweep = sweep
    return sweep_resumption.plan(with_only_flags(request), sweep, left)
  elseif latest and in_slurm then
    request.sweep = sweep
    return plan_beside(job, found, folder)
  end
  return nil
end

return requeue
