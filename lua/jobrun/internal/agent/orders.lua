-- What a running attempt does on each kind of order. The last three come from its own agent.
local lazy = require "jobrun.internal.base.lazy"
local supervisor = require "jobrun.internal.c.supervisor"

local ending = lazy "jobrun.internal.agent.ending"
local program_signals = lazy "jobrun.internal.agent.program_signals"
local rank_states = lazy "jobrun.internal.agent.rank_states"

local SIGNALS = supervisor.signals

---@type table<string, fun(attempt: jobrun.Attempt, order: table)>
local on = {}

on["end"] = function(attempt, order)
  if order.rank and order.rank < attempt.work.assignment.world_size then
    attempt.control:blame(order.rank)
  end
  attempt.control:mark_failed()
  ending.end_ranks(attempt, SIGNALS.TERM, order.patience)
end

function on.stop(attempt, order)
  ending.stop(attempt, order)
end

function on.stop_at(attempt, order)
  attempt:program_server():stop_at_call(order.call)
end

function on.gathered(attempt, order)
  attempt:program_server():answer_gather(order)
end
on.collected = on.gathered

function on.kill(attempt)
  ending.kill(attempt, function(rank)
    if not attempt.control:rank(rank.rank).ended then
      rank.teardown = "hurried"
    end
    return true
  end)
end

function on.left(attempt, order)
  for _, rank in ipairs(order.cut_short) do
    attempt.control:mark_cut_short(rank)
  end
  for _, rank in ipairs(order.ranks) do
    attempt.control:mark_ended(rank)
  end
end

function on.pause(attempt, order)
  attempt:pause(order.is_paused)
end

function on.survey(attempt, order)
  rank_states.answer(attempt, order)
end

function on.abandon(attempt)
  ending.kill(attempt)
end

function on.suspend(attempt, order)
  for _, rank in ipairs(attempt.ranks) do
    attempt.processes:signal(rank.rank, order.is_suspended and SIGNALS.STOP or SIGNALS.CONT, true)
  end
  attempt:pause_for("suspended", order.is_suspended)
end

function on.signal(attempt, order)
  if not attempt.work.driver.hears_stop_signal then
    for _, rank in ipairs(attempt.ranks) do
      if not rank.exit then
        program_signals.forward(attempt, rank, order.signal)
      end
    end
  end
end

return on
