-- jobrun resume: goes on with a run, from its own directory, or with what is left of a sweep.
local arguments = require "jobrun.internal.cli.arguments"
local fs = require "jobrun.internal.base.fs"
local lazy = require "jobrun.internal.base.lazy"

local front = lazy "jobrun.internal.supervisor.front"
local hosts = lazy "jobrun.internal.ssh.hosts"
local resumption = lazy "jobrun.internal.plan.resumption"
local slurm_queue = lazy "jobrun.internal.platform.slurm_queue"
local sweep_folder = lazy "jobrun.internal.rundir.sweep_folder"
local sweep_resumption = lazy "jobrun.internal.plan.sweep_resumption"
local text = lazy "jobrun.internal.base.text"
local user_error = lazy "jobrun.internal.base.user_error"

---@param path string
---@return jobrun.Sweep? sweep The one in that folder, or the one that has yet to start the run of that name.
---@return jobrun.SweepEntry[]? left
local function find_sweep(path)
  if fs.kind(path .. "/status.json") then
    return nil
  end
  local sweep = sweep_folder.read(fs.absolute(path))
  if sweep then
    return sweep, sweep_resumption.left_of(sweep)
  end
  local parent, name = fs.split((path:gsub("/+$", "")))
  sweep = user_error.catch(sweep_folder.read, fs.absolute(parent))
  for _, entry in ipairs(sweep and sweep.entries or {}) do
    if entry.stored and select(2, fs.split(entry.dir)) == name and not sweep_folder.has_begun(entry.dir) then
      return sweep, { entry }
    end
  end
  return nil
end

---Slurm would run them a second time.
---@param sweep jobrun.Sweep
---@param left jobrun.SweepEntry[]
local function check_is_not_queued(sweep, left)
  local is_submitted = false
  for _, entry in ipairs(left) do
    is_submitted = is_submitted or entry.status ~= nil and entry.status.state == "submitted"
  end
  if is_submitted and slurm_queue.has_script(sweep.folder .. "/job.sbatch") then
    user_error.raise("Slurm still has the sweep in %s in its queue; wait for it, or end it with scancel", sweep.folder)
  end
end

---@param request jobrun.Request
---@param sweep jobrun.Sweep
---@param left jobrun.SweepEntry[]
---@return integer status
local function resume_sweep(request, sweep, left)
  if #sweep.paths == 0 then
    io.stderr:write("jobrun: warning: the sweep has no sweep.json, so only the runs that have folders are known\n")
  end
  if #left == 0 then
    local line = "jobrun: nothing is left of the sweep: its %s succeeded; to go on with one, resume its own folder\n"
    io.stderr:write(line:format(text.count(#sweep.entries, "run")))
    return 0
  end
  check_is_not_queued(sweep, left)
  return front.launch(request, function()
    return hosts.dispatch_for_stored(request, left[1].dir, left[1].stored)
      or sweep_resumption.plan(request, sweep, left)
  end)
end

---@param words string[]
---@return integer status
return function(words)
  local request = arguments.parse("resume", words)
  for _, override in ipairs(request.overrides) do
    if override.key == "launch.dir" then
      user_error.raise "a run goes on in its own directory, so resume takes no --dir"
    end
  end
  local status = arguments.answer_help(request)
  if status then
    return status
  end
  local sweep, left = find_sweep(request.config)
  if sweep then
    return resume_sweep(request, sweep, assert(left))
  end
  return front.launch(request, function()
    return hosts.dispatch_for_stored(request, request.config) or { resumption.plan(request, request.config) }
  end)
end
