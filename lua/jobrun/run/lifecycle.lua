-- One run, from its directory to its `finish` hook.
local directory = require "jobrun.run.directory"
local fs = require "jobrun.base.fs"
local plain = require "jobrun.data.plain"
local supervisor = require "jobrun.native.supervisor"
local system = require "jobrun.native.system"
local verdict = require "jobrun.run.verdict"
local worker = require "jobrun.rank.worker"

local lifecycle = {}

local SIGKILL = 9
local FIRST_BACK_OFF, LONGEST_BACK_OFF = 0.1, 10

---@param lines string[]
function lifecycle.say(lines)
  for _, line in ipairs(lines) do
    supervisor.say("jobrun: " .. line .. "\n")
  end
end

---@return string
local function timestamp()
  return os.date("!%Y-%m-%dT%H:%M:%SZ") --[[@as string]]
end

---@param status jobrun.Status
---@param result jobrun.Verdict
---@return string? problem
function lifecycle.record(status, result)
  status.state, status.exit_code, status.cause, status.ended = result.state, result.code, result.cause, timestamp()
  return directory.write_status(status)
end

---@param run jobrun.Run
---@param group table What differs from a group of one rank without logs.
---@param enter fun(rank: integer): integer
---@return jobrun.Verdict
local function run_group(run, group, enter)
  group.size, group.stdin_rank, group.stall_timeout = group.size or 1, group.stdin_rank or 0, group.stall_timeout or 0
  group.stop_signal, group.grace = run.launch.stop_signal, run.launch.grace
  local outcome, problem = supervisor.run(group, enter)
  return outcome and verdict.of(outcome, run.launch, group.log_dir)
    or verdict.without_culprit("failed", 1, problem or "")
end

---@param attempt jobrun.Attempt
---@return jobrun.Verdict
local function run_attempt(attempt)
  local run = attempt.run
  local group = {
    size = run.ranks,
    log_dir = attempt.dir,
    show_every_rank = run.launch.print == "all",
    runs_programs = run.for_rank(0) ~= nil,
    stdin_rank = run.launch.stdin,
    stall_timeout = run.launch.stall_timeout,
  }
  attempt.port = system.free_port()
  return run_group(run, group, function(rank)
    return worker.enter(attempt, rank)
  end)
end

---@param run jobrun.Run
---@param args string[]
---@param status jobrun.Status
---@return jobrun.Verdict
local function run_attempts(run, args, status)
  while true do
    local number = status.attempts
    status.attempts = number + 1
    local problem = directory.write_status(status)
    if problem then
      return verdict.without_culprit("failed", 1, problem)
    end
    local result = run_attempt { run = run, dir = status.dir, args = args, number = number }
    if result.state ~= "failed" or result.stop_signal or number >= run.launch.max_restarts then
      return result
    end
    table.insert(result.lines, ("restart %d of %d"):format(number + 1, run.launch.max_restarts))
    lifecycle.say(result.lines)
    local signal = supervisor.await_stop(math.min(FIRST_BACK_OFF * 2.0 ^ number, LONGEST_BACK_OFF))
    if signal then
      return verdict.stopped_by(signal)
    end
  end
end

---In a process of its own, so that it can be stopped, and leaves nothing behind, as a rank.
---@param run jobrun.Run
---@param status jobrun.Status
---@param result jobrun.Verdict
---@return jobrun.Verdict
local function run_finish(run, status, result)
  local finish = run_group(run, {}, function()
    return worker.call_alone(run.hooks.finish, plain.from_node(run.tree), status)
  end)
  result.stop_signal = finish.stop_signal or result.stop_signal
  if finish.state == "succeeded" then
    return result
  end
  local message = ("the finish hook %s: %s"):format(
    finish.state == "failed" and "failed" or "was cut short",
    finish.cause.message
  )
  if result.state == "succeeded" then
    finish.cause, finish.lines = { host = status.host, message = message }, result.lines
    result = finish
  end
  table.insert(result.lines, 1, message)
  return result
end

---@param run jobrun.Run
---@param request jobrun.Request
---@return jobrun.Verdict
function lifecycle.run(run, request)
  local began = system.clock()
  ---@type jobrun.Status
  local status = {
    state = "running",
    attempts = 0,
    name = run.tree.fields.name.value,
    config = fs.absolute(request.config),
    dir = directory.create(run),
    seed = run.tree.fields.seed.value,
    world_size = run.ranks,
    host = system.host(),
    pid = system.pid(),
    started = timestamp(),
  }
  supervisor.note(status.dir)
  local result = run_attempts(run, request.args, status)
  status.seconds = math.floor((system.clock() - began) * 1000 + 0.5) / 1000
  local problem = lifecycle.record(status, result)
  if run.hooks.finish and result.stop_signal ~= SIGKILL then
    result = run_finish(run, status, result)
    problem = lifecycle.record(status, result)
  end
  if problem and result.state == "succeeded" then
    result = verdict.without_culprit("failed", 1, problem)
  elseif problem and result.lines[1] ~= problem then
    table.insert(result.lines, 1, problem)
  end
  lifecycle.say(result.lines)
  return result
end

return lifecycle
