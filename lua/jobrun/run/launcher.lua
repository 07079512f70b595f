-- Runs a job. The process that the user started stays in front; a supervisor plans and does the work.
local refusal = require "jobrun.base.refusal"
local supervisor = require "jobrun.native.supervisor"

local launcher = {}

local BAD_INPUT = 2
local SECONDS_TO_DRAIN_AFTER_STOP = 1

---The supervisor was killed, and could not say so itself.
---@param ending jobrun.SupervisorEnd
local function report_lost_supervisor(ending)
  local verdict = require "jobrun.report.verdict"
  local message = "the supervisor was killed by " .. verdict.signal_name(assert(ending.signal))
  local status_file = require "jobrun.run.status_file"
  io.stderr:write("jobrun: ", message, "; its ranks were ended\n")
  local status, problem
  if ending.dir ~= "" then
    status, problem = refusal.catch(status_file.read, ending.dir)
  end
  if status and status.state == "running" and status.pid == ending.pid then
    status.dir = ending.dir
    require("jobrun.run.lifecycle").conclude(status, verdict.without_culprit("failed", ending.code, message))
    problem = status_file.write(status)
  end
  if problem then
    io.stderr:write("jobrun: ", problem, "\n")
  end
end

---@param runs jobrun.Run[]
---@param request jobrun.Request
---@param crew jobrun.Crew
---@return integer status
local function lead(runs, request, crew)
  if #runs[1].combination > 0 then
    return require("jobrun.run.sweep_runs").run(runs, request, crew)
  end
  return require("jobrun.run.lifecycle").run(runs[1], request, crew).code
end

---@param run jobrun.Run A new one.
---@return boolean is_lost Its directory holds a run, and a status.json that is damaged.
local function has_lost_its_status(run)
  return #run.combination == 0
    and not run.earlier
    and run.seat.index == 0
    and select(2, require("jobrun.run.status_file").read(run.dir)) == "damaged"
    and require("jobrun.run.stored_description").origin(run.dir)
end

---@param runs jobrun.Run[]
local function check_all_free(runs)
  for _, run in ipairs(runs[1].seat.index == 0 and runs or {}) do
    require("jobrun.run.directory").check_free(run)
  end
end

---@param request jobrun.Request
---@param make_plan fun(request: jobrun.Request): jobrun.Run[]
---@return integer status
local function supervise(request, make_plan)
  require("jobrun.rank.terminal").remember()
  local runs = make_plan(request)
  if refusal.catch(has_lost_its_status, runs[1]) then
    runs = { require("jobrun.job.resumption").recover(request, runs[1].dir) }
  end
  local seat = runs[1].seat
  if seat.size > 1 then
    return require("jobrun.cluster").take_part(runs, request, lead, select(2, refusal.catch(check_all_free, runs)))
  end
  check_all_free(runs)
  supervisor.take_over()
  return lead(runs, request, require("jobrun.run.lifecycle").crew_of_one(seat.ranks))
end

---@param request jobrun.Request
---@param make_plan fun(request: jobrun.Request): jobrun.Run[]
---@return integer status
function launcher.launch(request, make_plan)
  request.parent = require("jobrun.native.process").parent()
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
  status, problem = refusal.catch(supervise, request, make_plan)
  if not status then
    supervisor.take_over()
    require("jobrun.run.notice").say({ problem }, "bad")
  end
  status = status or BAD_INPUT
  local was_stopped = require("jobrun.run.events").stop_signal
  local signal = supervisor.drain(was_stopped and SECONDS_TO_DRAIN_AFTER_STOP or math.huge)
  return status == 0 and signal and 128 + signal or status
end

return launcher
