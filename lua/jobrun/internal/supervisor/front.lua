-- The process that the user started. It stays in front while a supervisor below it plans and does the work.
local lazy = require "jobrun.internal.base.lazy"
local process = require "jobrun.internal.c.process"
local supervisor = require "jobrun.internal.c.supervisor"
local user_error = require "jobrun.internal.base.user_error"

local fs = lazy "jobrun.internal.base.fs"
local kubernetes = lazy "jobrun.internal.platform.kubernetes"
local results = lazy "jobrun.internal.report.result"
local signal_name = lazy "jobrun.internal.report.signal_name"
local status_file = lazy "jobrun.internal.rundir.status_file"
local supervise = lazy "jobrun.internal.supervisor"
local sweep_folder = lazy "jobrun.internal.rundir.sweep_folder"
local system = lazy "jobrun.internal.c.system"

local front = {}

---@param dir string
---@param exit jobrun.SupervisorEnd
---@param message string
---@return jobrun.Status?
local function fail_if_running(dir, exit, message)
  local status, problem = user_error.catch(status_file.read, dir)
  if status and status.state == "running" and status.pid == exit.pid and status.host == system.host() then
    status.dir = dir
    status_file.conclude(status, results.without_culprit("failed", exit.code, "node", message))
    problem = status_file.write(status)
  end
  if problem then
    io.stderr:write("jobrun: " .. problem .. "\n")
  end
  return status
end

---The supervisor was killed, and could not say so itself.
---@param exit jobrun.SupervisorEnd
local function report_lost_supervisor(exit)
  local message = "the supervisor was killed by " .. signal_name(assert(exit.signal))
  io.stderr:write("jobrun: " .. message .. "; its ranks were ended\n")
  kubernetes.write_termination_log { { message } }
  if exit.dir == "" then
    return
  end
  local status = fail_if_running(exit.dir, exit, message)
  if status and not status.number then
    return
  end
  -- Others of its sweep may have been going beside it.
  local sweep = user_error.catch(sweep_folder.read, (fs.split(exit.dir)))
  for _, entry in ipairs(sweep and sweep.entries or {}) do
    if entry.status and entry.status.pid == exit.pid then
      fail_if_running(entry.dir, exit, message)
    end
  end
end

---Returns in both processes.
---@param request jobrun.Request
---@param make_plan fun(request: jobrun.Request): jobrun.Plan
---@return integer status
function front.launch(request, make_plan)
  request.parent = process.parent()
  -- Before any of the job's code runs, so that what a config starts is ended too.
  local exit, problem = supervisor.split()
  if problem then
    io.stderr:write("jobrun: " .. problem .. "\n")
    return 1
  elseif not exit then
    return supervise(request, make_plan)
  elseif exit.was_abandoned then
    local message = "jobrun: killed the supervisor (pid %d), which was blocked; the run's result may not be stored\n"
    io.stderr:write(message:format(exit.pid))
  elseif exit.signal then
    report_lost_supervisor(exit)
  end
  return exit.code
end

return front
