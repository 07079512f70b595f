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
---@param ending jobrun.SupervisorEnd
local function report_lost_supervisor(ending)
  local message = "the supervisor was killed by " .. signal_name(assert(ending.signal))
  io.stderr:write("jobrun: ", message, "; its ranks were ended\n")
  local status, problem
  if ending.dir ~= "" then
    status, problem = user_error.catch(status_file.read, ending.dir)
  end
  if status and status.state == "running" and status.pid == ending.pid then
    status.dir = ending.dir
    status_file.conclude(status, results.without_culprit("failed", ending.code, "node", message))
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
  local ending, problem = supervisor.split()
  if problem then
    io.stderr:write("jobrun: ", problem, "\n")
    return 1
  elseif not ending then
    return supervise(request, make_plan)
  elseif ending.was_abandoned then
    local message = "jobrun: killed the supervisor (pid %d), which was blocked; the run's result may not be stored\n"
    io.stderr:write(message:format(ending.pid))
  elseif ending.signal then
    report_lost_supervisor(ending)
  end
  return ending.code
end

return front
