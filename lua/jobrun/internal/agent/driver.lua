-- What differs between the kinds of rank.
local lazy = require "jobrun.internal.base.lazy"

---@class jobrun.Driver
---@field hears_stop_signal boolean `launch.stop_signal` asks it to stop. Otherwise users' signals are passed on to it.
---@field enter fun(launched: jobrun.RankLaunch, rank: integer): integer In the new process; returns its exit status.
---@field describe? fun(launched: jobrun.RankLaunch, rank: integer): string[], jobrun.Variable[] The command and variables, if it has a command.
---@field python_start fun(launched: jobrun.RankLaunch, rank: integer): jobrun.PythonStart? Nil if a fork can't stand in for it.
---@field set_up_python fun(launched: jobrun.RankLaunch, rank: integer) In a new process: gives it the variables of that rank's Python.
---@field asks_agent? boolean It has no collectives, and asks its agent for what it needs of the other ranks.
---@field interrupt fun(attempt: jobrun.Attempt, rank: jobrun.LocalRank, signal: integer): boolean False if it is left alone.
---@field after_interrupts fun(attempt: jobrun.Attempt)
---@field after_bad_exit fun(attempt: jobrun.Attempt, rank: jobrun.LocalRank)
---@field first_impression fun(attempt: jobrun.Attempt, rank: jobrun.LocalRank, cell: jobrun.Cell): jobrun.CauseKind, boolean? Of a failure: its kind, and whether the rank only lost a peer.
---@field explain_exit fun(attempt: jobrun.Attempt, rank: jobrun.LocalRank, cell: jobrun.Cell, info: jobrun.ExitInfo) Adds to `info`.
---@field ask_for_stack fun(attempt: jobrun.Attempt, rank: jobrun.LocalRank, state: jobrun.RankState, may_end: boolean): boolean Whether an answer will come.
---@field has_answered fun(attempt: jobrun.Attempt, rank: jobrun.LocalRank): boolean
---@field add_stack fun(attempt: jobrun.Attempt, state: jobrun.RankState)

---@type table<string, jobrun.Driver>
return {
  lua = lazy "jobrun.internal.agent.lua_driver",
  program = lazy "jobrun.internal.agent.program_driver",
}
