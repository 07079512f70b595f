-- One run on the leader, from its directory to its `finish` hook.
local attempt = require "jobrun.internal.agent"
local conductor = require "jobrun.internal.supervisor.coordinator"
local directory = require "jobrun.internal.rundir.directory"
local events = require "jobrun.internal.loop"
local lazy = require "jobrun.internal.base.lazy"
local lease = require "jobrun.internal.rundir.lease"
local log = require "jobrun.internal.base.log"
local roster = require "jobrun.internal.plan.layout"
local status_file = require "jobrun.internal.rundir.status_file"
local supervisor = require "jobrun.internal.c.supervisor"
local system = require "jobrun.internal.c.system"
local text = require "jobrun.internal.base.text"
local user_error = require "jobrun.internal.base.user_error"
local verdict = require "jobrun.internal.report.result"

local agreement = lazy "jobrun.internal.supervisor.agreement"
local backend = lazy "jobrun.internal.rank.backend"
local drafts = lazy "jobrun.internal.base.drafts"
local leftovers = lazy "jobrun.internal.rundir.leftovers"
local plain = lazy "jobrun.internal.data.plain"
local secret = lazy "jobrun.internal.wire.secret"
local status_server = lazy "jobrun.internal.supervisor.status_server"
local worker = lazy "jobrun.internal.rank.worker"
local yaml_writer = lazy "jobrun.internal.data.yaml_writer"

local lifecycle = {}

local FIRST_BACK_OFF, LONGEST_BACK_OFF = 0.1, 10

---The supervisors of a job, as its leader sees them.
---@class jobrun.Crew
---@field roster jobrun.RosterEntry[]
---@field wiring jobrun.Wiring
---@field followers? jobrun.Followers
---@field run? jobrun.Run The one that is next.
---@field uses_mpi? boolean
---@field gather? fun(self: jobrun.Crew): string?, integer? Waits until all are there; or says why they are not.

---@param ranks integer
---@return jobrun.Crew
function lifecycle.crew_of_one(ranks)
  return {
    roster = { { ranks = ranks, host = system.host(), node = 0, domain = 0 } },
    wiring = { leader_address = "127.0.0.1" },
  }
end

---@param status jobrun.Status
---@param result jobrun.Verdict
function lifecycle.conclude(status, result)
  status.state, status.exit_code, status.cause = result.state, result.code, result.cause
  status.ended, status.socket, status.heartbeat = directory.timestamp(), nil, nil
  status.report = #result.lines > 0 and result.lines or nil
end

---@param run jobrun.Run
---@param crew jobrun.Crew
---@param status jobrun.Status
---@param number integer
---@return jobrun.Start
local function order_to_start(run, crew, status, number)
  return {
    kind = "start",
    roster = crew.roster,
    run = run.number,
    dir = status.dir,
    number = number,
    resumed = status.attempts > 1,
    nonce = crew.followers and secret.draw() or "",
    port = number == 0 and run.master_port or system.free_port() or 0,
    device = run.device,
    uses_mpi = crew.uses_mpi or false,
  }
end

---Readies the run directory, and tells the other nodes what they need to ready theirs. A failure is refused.
---@param run jobrun.Run
---@param start jobrun.Start
---@param status jobrun.Status
local function prepare_directory(run, start, status)
  start.is_afresh = start.number == 0 and run.description.request.afresh or false
  if start.resumed then
    leftovers.tidy(status.dir, run.runs_programs)
  end
  if #start.roster > 1 then
    start.description, start.is_private = yaml_writer.encode(run.tree), run.is_private
    start.args_text, start.replaced = agreement.args_text(status.args), agreement.replaced(run.tree, status)
    start.probe = drafts.path_for(status.dir .. "/disk")
    local _, reason = system.create_exclusively(start.probe)
    if reason then
      user_error.raise("cannot write in %s: %s", status.dir, reason)
    end
  end
end

---@param run jobrun.Run
---@param start jobrun.Start
local function announce(run, start)
  local place = roster.place(start.roster, 0)
  log.say {
    ("%s %s: %s%s, %s%s"):format(
      start.resumed and "resuming" or "starting",
      text.excerpt(run.tree.fields.name.value),
      text.count(place.world_size, "rank"),
      place.nodes > 1 and " on " .. text.count(place.nodes, "node") or "",
      run.runs_programs and "" or ("device %s, back end %s, "):format(start.device, backend.name(start, run.launch)),
      "in " .. text.excerpt(start.dir, 1000)
    ),
  }
end

---@param run jobrun.Run
---@param args string[]
---@param crew jobrun.Crew
---@param status jobrun.Status
---@param held jobrun.Lease
---@return jobrun.Verdict
local function run_attempts(run, args, crew, status, held)
  local launch = run.launch
  -- Before the status says that this start has happened.
  if run.description.request.afresh then
    local _, problem = user_error.catch(leftovers.set_checkpoints_aside, status.dir)
    if problem then
      return verdict.without_culprit("failed", 1, problem)
    end
  end
  for number = 0, math.maxinteger do
    local problem, code
    if crew.gather then
      problem, code = crew:gather()
    end
    if not problem then
      status.attempts, status.world_size = status.attempts + 1, roster.place(crew.roster, 0).world_size
      problem = held:write_status()
    end
    if events.stop_signal then
      break
    elseif problem then
      return verdict.without_culprit("failed", code or 1, problem)
    end
    local start = order_to_start(run, crew, status, number)
    if number == 0 and not launch.quiet then
      announce(run, start)
    end
    problem = select(2, user_error.catch(prepare_directory, run, start, status))
    if problem then
      return verdict.without_culprit("failed", 1, problem)
    end
    local outcome = conductor.run(start, attempt.work(run, start, args, crew.wiring), crew.wiring, crew.followers)
    if start.probe then
      os.remove(start.probe)
    end
    local result = verdict.of(outcome, launch, status.dir)
    local cannot_start = run.runs_programs and result.cause and result.cause.message:find("^cannot run ")
    if result.state ~= "failed" or cannot_start or events.stop_signal or number >= launch.max_restarts then
      return result
    end
    table.insert(result.lines, ("restart %d of %d"):format(number + 1, launch.max_restarts))
    log.say(result.lines, "warning")
    if crew.followers then
      crew.followers.send { kind = "result", lines = result.lines }
    end
    events.pause(math.min(FIRST_BACK_OFF * 2.0 ^ number, LONGEST_BACK_OFF))
  end
  return verdict.stopped_by(events.stop_signal)
end

---In a process of its own, so that it can be stopped, and leaves nothing behind, as a rank.
---@param run jobrun.Run
---@param status jobrun.Status
---@param result jobrun.Verdict
---@return jobrun.Verdict
local function run_finish(run, status, result)
  local alone = lifecycle.crew_of_one(1)
  local work = { launch = run.launch, runs_programs = false, outlives_stop = true }
  function work.member(rank)
    return { rank = rank, reads_stdin = true, shows_stdout = true, shows_stderr = true }
  end
  function work.enter()
    local opt = plain.from_node(run.tree)
    return worker.call_alone(run.hooks.finish, opt, status)
  end
  local finish = verdict.of(conductor.run(order_to_start(run, alone, status, 1), work, alone.wiring), run.launch)
  if finish.state == "succeeded" then
    return result
  end
  local how = finish.state == "failed" and "failed" or "was cut short"
  local message = ("the finish hook %s: %s"):format(how, finish.cause.message)
  if result.state == "succeeded" then
    finish.cause, finish.lines = { host = status.host, message = message }, result.lines
    result = finish
  end
  table.insert(result.lines, 1, message)
  return result
end

---@param run jobrun.Run
---@param status jobrun.Status
---@param result jobrun.Verdict
local function add_closing_line(run, status, result)
  local resumes = result.state == "stopped" and not run.adjust_member and not events.is_orphaned
  if resumes then
    table.insert(result.lines, "to go on: jobrun resume " .. text.shell_word(status.dir))
  end
  if result.state == "succeeded" and not run.launch.quiet then
    table.insert(result.lines, "succeeded after " .. text.elapsed(status.seconds))
  elseif result.state ~= "succeeded" then
    local closing = ("%s after %s"):format(result.state, text.elapsed(status.seconds))
    table.insert(
      result.lines,
      #result.lines + (resumes and 0 or 1),
      result.log and closing .. "; its log: " .. result.log or closing
    )
  end
end

---@param run jobrun.Run
---@param request jobrun.Request
---@param crew jobrun.Crew
---@return jobrun.Verdict
function lifecycle.run(run, request, crew)
  local began = system.clock()
  local status, locks = directory.open(run, request)
  local inquiries <close> = status_server.open()
  status.socket = inquiries.name
  supervisor.note("dir", status.dir)
  local held <close> = lease.take(status, run.launch.heartbeat_timeout)
  local result = run_attempts(run, request.args, crew, status, held)
  status.seconds = math.floor((system.clock() - began) * 1000 + 0.5) / 1000
  if run.hooks.finish and not events.is_orphaned then
    lifecycle.conclude(status, result)
    -- It is written again below, and a failure is reported then.
    held:write_status()
    result = run_finish(run, status, result)
  end
  lifecycle.conclude(status, result)
  local problem = held:write_status()
  if problem and (result.state == "succeeded" or held.lost) then
    result = verdict.without_culprit("failed", 1, problem)
  elseif problem and result.lines[1] ~= problem then
    table.insert(result.lines, 1, problem)
  end
  directory.unlock(locks)
  add_closing_line(run, status, result)
  log.say(result.lines, result.state == "succeeded" and "good" or result.state == "failed" and "bad" or "warning")
  if crew.followers and not events.is_orphaned then
    crew.followers.send { kind = "result", lines = result.lines, status = status_file.text(status) }
  end
  return result
end

return lifecycle
