-- The process that the user started. It stays in front while a supervisor below it plans and does the work.
local lazy = require "jobrun.internal.base.lazy"
local process = require "jobrun.internal.c.process"
local supervisor = require "jobrun.internal.c.supervisor"
local user_error = require "jobrun.internal.base.user_error"

local results = lazy "jobrun.internal.report.result"
local signal_name = lazy "jobrun.internal.report.signal_name"
local status_file = lazy "jobrun.internal.rundir.status_file"
local supervise = lazy "jobrun.internal.supervisor"

local front = {}

---The supervisor was killed, and could not say so itself.
---@param exit jobrun.SupervisorEnd
local function report_lost_supervisor(exit)
  local message = "the supervisor was killed by " .. signal_name(assert(exit.signal))
  io.stderr:write("jobrun: ", message, "; its ranks were ended\n")
  local status, problem
  if exit.dir ~= "" then
    status, problem = user_error.catch(status_file.read, exit.dir)
  end
  if status and status.state == "running" and status.pid == exit.pid then
    status.dir = exit.dir
    status_file.conclude(status, results.without_culprit("failed", exit.code, "node", message))
    problem = status_file.write(status)
  end
  if problem then
    io.stderr:write("jobrun: ", problem, "\n")
  end
end

---Returns in both processes.
---@param request jobrun.Request
---@param make_plan fun(request: jobrun.Request): jobrun.Run[]
---@return integer status
function front.launch(request, make_plan)
  request.parent = process.parent()
  -- Before any of the job's code runs, so that what a config starts is ended too.
  local exit, problem = supervisor.split()
  if problem then
    io.stderr:write("jobrun: ", problem, "\n")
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
