-- How an attempt's ranks are made to end: they are asked to stop, then interrupted, and at last killed.
local clean_up = require "jobrun.internal.agent.clean_up"
local supervisor = require "jobrun.internal.c.supervisor"
local system = require "jobrun.internal.c.system"

local ending = {}

local SIGNALS = supervisor.signals
-- How long a program that has just printed a traceback may take to exit by itself.
local SECONDS_AFTER_TRACEBACK = 10

---Goes on without ranks that SIGKILL can't end, as in a wedged driver. Each exit gives the others more time.
---@param attempt jobrun.Attempt
function ending.watch_for_survivors(attempt)
  attempt:after("survivors", clean_up.SECONDS_TO_DIE, function()
    for _, rank in ipairs(attempt.ranks) do
      if not rank.exit and not rank.was_killed then
        return
      end
    end
    attempt:close()
  end)
end

---@param attempt jobrun.Attempt
---@param is_wanted? fun(rank: jobrun.LocalRank): boolean
---@return boolean any
function ending.kill(attempt, is_wanted)
  local any, is_new = false, false
  attempt.is_ending = true
  attempt.control:interrupt()
  for _, rank in ipairs(attempt.ranks) do
    if not rank.exit and (not is_wanted or is_wanted(rank)) then
      any, is_new = true, is_new or not rank.was_killed
      rank.was_signalled, rank.was_killed = true, true
      attempt.processes:signal(rank.rank, SIGNALS.KILL)
    end
  end
  if is_new then
    ending.watch_for_survivors(attempt)
  end
  return any
end

---@param attempt jobrun.Attempt
local function start_grace(attempt)
  if not attempt:has_timer "grace" then
    attempt:after("grace", attempt.work.launch.grace, function()
      attempt.grace_ran_out = ending.kill(attempt)
    end)
  end
end

---@param attempt jobrun.Attempt
---@param rank jobrun.LocalRank
---@param signal integer
local function interrupt(attempt, rank, signal)
  if not rank.exit and not rank.was_signalled then
    rank.was_signalled = attempt.work.driver.interrupt(attempt, rank, signal)
  end
end

---@param attempt jobrun.Attempt
---@param signal integer
---@param patience? number A traceback this recent earns its rank time to finish.
function ending.end_ranks(attempt, signal, patience)
  if attempt.is_ending then
    return
  end
  attempt.is_ending = true
  attempt.control:interrupt()
  start_grace(attempt)
  for _, rank in ipairs(attempt.ranks) do
    if rank.exit then
      attempt:announce_leaving(rank)
    end
    if patience and rank.traceback_at and system.clock() - rank.traceback_at < patience then
      rank.was_spared = true
      attempt:after("spare " .. rank.rank, math.min(SECONDS_AFTER_TRACEBACK, attempt.work.launch.grace / 2), function()
        interrupt(attempt, rank, signal)
      end)
    else
      interrupt(attempt, rank, signal)
    end
  end
  attempt.work.driver.after_interrupts(attempt)
end

---@param attempt jobrun.Attempt
---@param request {signal: integer, at_once: boolean?, only_attempt: boolean?} At once, if another node's ranks will not
---stop by themselves. Only this attempt, if a job hook has ended the run early.
function ending.stop(attempt, request)
  attempt:give_up_on_disk_after(attempt.work.launch.grace)
  attempt.control:request_stop(request.signal)
  start_grace(attempt)
  local calls, polls = nil, attempt.control:read().polls_for_stop
  if attempt.work.driver.asks_agent then
    calls, polls = attempt:program_server():hold_should_stop(), attempt:program_server():is_polled()
  end
  local at_once = request.at_once or not polls
  if not attempt.is_stopping or not request.only_attempt and not attempt.has_told_of_signal then
    attempt.is_stopping, attempt.has_told_of_signal = true, not request.only_attempt
    attempt.send {
      kind = "stop",
      signal = request.signal,
      at_once = at_once,
      only_attempt = request.only_attempt,
      calls = calls,
    }
  end
  if at_once then
    ending.end_ranks(attempt, request.signal)
  end
end

return ending
