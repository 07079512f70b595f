-- Runs a job. The process that the user started stays in front; a supervisor plans and does the work.
local refusal = require "jobrun.base.refusal"
local supervisor = require "jobrun.native.supervisor"

local launcher = {}

local BAD_INPUT = 2
local SECONDS_TO_DRAIN_AFTER_STOP = 1

---The supervisor was killed, and could not say so itself.
---@param ending jobrun.SupervisorEnd
local function report_lost_supervisor(ending)
  local verdict = require "jobrun.run.verdict"
  local message = "the supervisor was killed by " .. verdict.signal_name(assert(ending.signal))
  local status = ending.note ~= "" and require("jobrun.run.directory").read_status(ending.note)
  if status and status.state == "running" then
    status.dir = ending.note
    require("jobrun.run.lifecycle").record(status, verdict.without_culprit("failed", ending.code, message))
  end
  io.stderr:write("jobrun: ", message, "; its ranks were ended\n")
end

---@param request jobrun.Request
---@return integer status
local function supervise(request)
  require("jobrun.rank.terminal").remember()
  local runs = require("jobrun.job.plan").runs(require("jobrun.job.description").read(request))
  for _, run in ipairs(runs) do
    require("jobrun.run.directory").check_free(run.dir)
  end
  supervisor.take_over()
  if #runs[1].combination > 0 then
    return require("jobrun.run.sweep_runs").run(runs, request)
  end
  return require("jobrun.run.lifecycle").run(runs[1], request).code
end

---@param request jobrun.Request
---@return integer status
function launcher.launch(request)
  -- Before any of the job's code runs, so that what a config starts is ended too.
  local ending, problem = supervisor.split()
  if problem then
    io.stderr:write("jobrun: ", problem, "\n")
    return 1
  elseif ending then
    if ending.signal then
      report_lost_supervisor(ending)
    end
    return ending.code
  end
  local status
  status, problem = refusal.catch(supervise, request)
  if not status then
    supervisor.take_over()
    supervisor.say("jobrun: " .. problem .. "\n")
  end
  status = status or BAD_INPUT
  local was_stopped = status == 130 or status == 137 or status == 143
  local signal = supervisor.drain(was_stopped and SECONDS_TO_DRAIN_AFTER_STOP or math.huge)
  return status == 0 and signal and 128 + signal or status
end

return launcher
