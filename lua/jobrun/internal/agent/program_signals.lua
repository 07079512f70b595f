-- Which of a program's processes get a signal.
local supervisor = require "jobrun.internal.c.supervisor"

local program_signals = {}

local SIGNALS = supervisor.signals

---@param attempt jobrun.Attempt
---@param rank jobrun.LocalRank
---@param signal integer
---@return boolean
function program_signals.interrupt(attempt, rank, signal)
  attempt.processes:signal(rank.rank, signal, true)
  attempt.processes:signal(rank.rank, SIGNALS.CONT, true)
  return true
end

---It has until the grace runs out.
function program_signals.after_interrupts() end

return program_signals
