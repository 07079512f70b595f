-- The driver of a rank that runs Lua hooks. It learns of stops from the control block, and leaves its report there.
local exit_info = require "jobrun.internal.agent.exit_info"
local lazy = require "jobrun.internal.base.lazy"
local supervisor = require "jobrun.internal.c.supervisor"
local worker = require "jobrun.internal.rank.worker"

local ending = lazy "jobrun.internal.agent.ending"
local frames = lazy "jobrun.internal.report.frames"
local modules = lazy "jobrun.internal.config.modules"
local python_start = lazy "jobrun.internal.rank.python.start"
local rank_process = lazy "jobrun.internal.rank.process"
local rank_python = lazy "jobrun.internal.agent.rank_python"

local SIGNALS = supervisor.signals
local TIMED_OUT = 124
-- A rank that is stuck in C or in a coroutine can't hear an interrupt.
local SECONDS_TO_HEAR = 2

---@class jobrun.LuaDriver: jobrun.Driver
local driver = { hears_stop_signal = true, enter = worker.enter }

function driver.python_start(launched)
  return { words = { launched.run.python, "-u" }, folders = modules.folders() }
end

function driver.set_up_python(launched, rank)
  rank_process.set_up(launched, rank)
  python_start.set_variables(launched)
end

---It leaves its hook, and the programs that it runs get TERM. One that is already closing is left to finish.
function driver.interrupt(attempt, rank)
  local processes = attempt.processes
  if attempt.control:rank(rank.rank).closing then
    return false
  end
  -- Held meanwhile, or a program that its teardown has just started would get the TERM too.
  processes:signal(rank.rank, SIGNALS.STOP)
  if attempt.control:rank(rank.rank).closing then
    processes:signal(rank.rank, SIGNALS.CONT)
    return false
  end
  processes:signal(rank.rank, SIGNALS.INTERRUPT)
  -- A TERM would kill a DataLoader's workers before Python has saved. Such a rank signals its other children itself.
  if not attempt.control:rank(rank.rank).python then
    processes:signal(rank.rank, SIGNALS.TERM, true)
  end
  processes:signal(rank.rank, SIGNALS.CONT, true)
  return true
end

---Kills the ranks that have not heard. One that is taking leave of MPI waits for the others' teardown; that is in vain
---once one of them has come to harm, which may happen at any time.
function driver.after_interrupts(attempt)
  local control = attempt.control
  attempt:after("unheard", SECONDS_TO_HEAR, function()
    local culprit, is_orderly = control:read().first_failed, control:is_orderly()
    ending.kill(attempt, function(rank)
      local cell = control:rank(rank.rank)
      local is_leaving, is_dumping_core = cell.ended and is_orderly, rank.rank == culprit and not cell.report
      if cell.closing or cell.lets_python_unwind or is_leaving or is_dumping_core then
        return false
      elseif not cell.ended then
        rank.teardown = rank.teardown or "unheard"
      end
      return true
    end)
    driver.after_interrupts(attempt)
  end)
end

---The first failure is announced from the control block. A later one lets down the peers that are in teardown.
function driver.after_bad_exit(attempt, rank)
  if attempt.is_ending then
    attempt.control:mark_cut_short(rank.rank)
    attempt:announce_cut_short(rank)
  end
end

function driver.first_impression(attempt, rank, cell)
  if cell.failed_with_python then
    return exit_info.kind_of_exit(attempt, cell.python_signal)
  elseif cell.reported_code == TIMED_OUT then
    return "timeout"
  elseif cell.reported_code then
    return "error"
  elseif rank.exit and not rank.exit.signal then
    return "exit"
  end
  return "signal"
end

function driver.explain_exit(attempt, rank, cell, info)
  info.teardown = rank.teardown or (cell.closing and "begun" or "not_begun")
  if cell.report then
    info.failure_kind = driver.first_impression(attempt, rank, cell)
  end
  if cell.report and cell.python_stack_fd then
    rank_python.explain_exit(attempt, cell, info)
  end
end

function driver.ask_for_stack(attempt, rank, state)
  -- One that has failed has left the stack that matters.
  if attempt.control:rank(rank.rank).report then
    return false
  end
  attempt.processes:ask_stack(rank.rank, state.state == "stopped")
  if attempt.control:rank(rank.rank).python then
    rank_python.ask_for_stack(attempt, rank.rank)
  end
  return true
end

function driver.has_answered(attempt, rank)
  local cell = attempt.control:rank(rank.rank, true)
  if cell.python and not rank_python.stack(attempt, rank.rank) then
    return false
  end
  return cell.stack ~= nil
end

function driver.add_stack(attempt, state)
  local cell = attempt.control:rank(state.rank, true)
  state.stack = frames.of_lua(cell.stack)
  if cell.python then
    rank_python.add_stack(attempt, state, cell)
  end
end

return driver
