-- jobrun resume: goes on with a run, from its own directory, or with what is left of a sweep.
local arguments = require "jobrun.internal.cli.arguments"
local lazy = require "jobrun.internal.base.lazy"

local front = lazy "jobrun.internal.supervisor.front"
local hosts = lazy "jobrun.internal.ssh.hosts"
local liveness = lazy "jobrun.internal.rundir.liveness"
local resumption = lazy "jobrun.internal.plan.resumption"
local status_file = lazy "jobrun.internal.rundir.status_file"
local sweep_resumption = lazy "jobrun.internal.plan.sweep_resumption"
local text = lazy "jobrun.internal.base.text"
local user_error = lazy "jobrun.internal.base.user_error"

---Slurm would run them a second time.
---@param sweep jobrun.Sweep
---@param left jobrun.SweepEntry[]
local function check_is_not_queued(sweep, left)
  for _, entry in ipairs(left) do
    if entry.status and liveness.is_queued(entry.status) then
      user_error.raise(
        "Slurm still has the sweep in %s in its queue; wait for it, or end it with scancel",
        sweep.folder
      )
    end
  end
end

---@param dir string
local function warn_if_queued(dir)
  local status = not os.getenv("SLURM_JOB_ID") and user_error.catch(status_file.read, dir)
  if status and status.state ~= "running" and liveness.is_queued(status) then
    io.stderr:write "jobrun: warning: Slurm still has this run in its queue, and will start it again; end that with scancel\n"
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
    return hosts.dispatch_for_stored(request, left[1].dir, left[1].stored, left[1].origin)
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
  local sweep, left = sweep_resumption.find(request.config)
  if sweep then
    return resume_sweep(request, sweep, assert(left))
  end
  warn_if_queued(request.config)
  return front.launch(request, function()
    return hosts.dispatch_for_stored(request, request.config) or { resumption.plan(request, request.config) }
  end)
end
