-- Runs a job. The process that the user started stays in front; a supervisor plans and does the work.
local lazy = require "jobrun.internal.base.lazy"
local supervisor = require "jobrun.internal.c.supervisor"
local user_error = require "jobrun.internal.base.user_error"

local directory = lazy "jobrun.internal.rundir.directory"
local log = lazy "jobrun.internal.base.log"
local loop = lazy "jobrun.internal.loop"
local process = lazy "jobrun.internal.c.process"
local rendezvous = lazy "jobrun.internal.rendezvous"
local resumption = lazy "jobrun.internal.plan.resumption"
local run_module = lazy "jobrun.internal.supervisor.run"
local status_file = lazy "jobrun.internal.rundir.status_file"
local stored_description = lazy "jobrun.internal.rundir.stored_description"
local sweep = lazy "jobrun.internal.supervisor.sweep"
local terminal = lazy "jobrun.internal.rank.terminal"
local verdict = lazy "jobrun.internal.report.result"

local launcher = {}

local BAD_INPUT = 2
local SECONDS_TO_DRAIN_AFTER_STOP = 1

---The supervisor was killed, and could not say so itself.
---@param ending jobrun.SupervisorEnd
local function report_lost_supervisor(ending)
  local message = "the supervisor was killed by " .. verdict.signal_name(assert(ending.signal))
  io.stderr:write("jobrun: ", message, "; its ranks were ended\n")
  local status, problem
  if ending.dir ~= "" then
    status, problem = user_error.catch(status_file.read, ending.dir)
  end
  if status and status.state == "running" and status.pid == ending.pid then
    status.dir = ending.dir
    run_module.conclude(status, verdict.without_culprit("failed", ending.code, message))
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
    return sweep.run(runs, request, crew)
  end
  return run_module.run(runs[1], request, crew).code
end

---@param run jobrun.Run A new one.
---@return boolean is_lost Its directory holds a run, and a status.json that is damaged.
local function has_lost_its_status(run)
  return #run.combination == 0
    and not run.earlier
    and run.seat.index == 0
    and select(2, status_file.read(run.dir)) == "damaged"
    and stored_description.origin(run.dir)
end

---@param runs jobrun.Run[]
local function check_all_free(runs)
  for _, run in ipairs(runs[1].seat.index == 0 and runs or {}) do
    directory.check_free(run)
  end
end

---@param request jobrun.Request
---@param make_plan fun(request: jobrun.Request): jobrun.Run[]
---@return integer status
local function supervise(request, make_plan)
  terminal.remember()
  local runs = make_plan(request)
  if user_error.catch(has_lost_its_status, runs[1]) then
    runs = { resumption.recover(request, runs[1].dir) }
  end
  local seat = runs[1].seat
  if seat.size > 1 then
    return rendezvous.take_part(runs, request, lead, select(2, user_error.catch(check_all_free, runs)))
  end
  check_all_free(runs)
  supervisor.take_over()
  return lead(runs, request, run_module.crew_of_one(seat.ranks))
end

---@param request jobrun.Request
---@param make_plan fun(request: jobrun.Request): jobrun.Run[]
---@return integer status
function launcher.launch(request, make_plan)
  request.parent = process.parent()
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
  status, problem = user_error.catch(supervise, request, make_plan)
  if not status then
    supervisor.take_over()
    log.say({ problem }, "bad")
  end
  status = status or BAD_INPUT
  local was_stopped = loop.stop_signal
  local signal = supervisor.drain(was_stopped and SECONDS_TO_DRAIN_AFTER_STOP or math.huge)
  return status == 0 and signal and 128 + signal or status
end

return launcher
