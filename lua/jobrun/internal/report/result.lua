-- Decides from how the ranks ended how the attempt ended. A failure's report is written elsewhere,
-- so that a job that succeeds never loads it.
local lazy = require "jobrun.internal.base.lazy"
local supervisor = require "jobrun.internal.c.supervisor"
local system = require "jobrun.internal.c.system"
local text = require "jobrun.internal.base.text"

local closing = lazy "jobrun.internal.report.closing"
local failure = lazy "jobrun.internal.report.failure"

local verdict = {}

---@class jobrun.Verdict
---@field state "succeeded"|"failed"|"stopped"
---@field code integer
---@field cause? jobrun.Cause
---@field lines string[] For the terminal.
---@field log? string The culprit's.

---@param number integer
---@return string
function verdict.signal_name(number)
  local name = supervisor.signal_name(number)
  return name and "SIG" .. name or "signal " .. number
end

---@param state "failed"|"stopped"
---@param code integer
---@param message string
---@return jobrun.Verdict
function verdict.without_culprit(state, code, message)
  return { state = state, code = code, cause = { host = system.host(), message = message }, lines = { message } }
end

---@param signal integer
---@return jobrun.Verdict
function verdict.stopped_by(signal)
  return verdict.without_culprit(
    "stopped",
    128 + signal,
    (signal == supervisor.signals.KILL and "jobrun was killed by " or "asked to stop by ")
      .. verdict.signal_name(signal)
  )
end

---@param outcome jobrun.Outcome
---@param launch table
---@param lines string[]
local function add_remarks(outcome, launch, lines)
  local killed, unlogged, log_error = {}, {}, nil
  for index, entry in ipairs(outcome.roster) do
    local done = outcome.done[index - 1] or {}
    for _, rank in ipairs(done.grace_ran_out and done.ranks or {}) do
      killed[#killed + 1] = rank.was_killed and rank.rank or nil
    end
    for rank, reason in pairs(done.log_errors or {}) do
      unlogged[#unlogged + 1], log_error = rank, reason
    end
    if done.left_processes then
      table.insert(lines, 1, "warning: some of the job's processes could not be ended on " .. entry.host)
    end
  end
  if #killed > 0 then
    table.insert(
      lines,
      1,
      ("killed %s, still running after %s s; raise launch.grace to wait longer"):format(
        text.ranks(killed),
        launch.grace
      )
    )
  end
  if log_error then
    table.sort(unlogged)
    table.insert(lines, 1, ("warning: the log of %s is incomplete: %s"):format(text.ranks(unlogged), log_error))
  end
end

---@param outcome jobrun.Outcome
---@param launch table
---@param dir? string Where the logs are.
---@return jobrun.Verdict
function verdict.of(outcome, launch, dir)
  local stop = outcome.stop_signal
  local result = (outcome.failure or outcome.stalled or outcome.trouble)
      and stop ~= supervisor.signals.KILL
      and failure.of(outcome, launch, dir)
    or stop and verdict.stopped_by(stop)
    or { state = "succeeded", code = 0, lines = {} }
  if result.state ~= "succeeded" and not outcome.runs_programs then
    closing.add_deaths(outcome, result)
    closing.add_errors(outcome, result)
  end
  add_remarks(outcome, launch, result.lines)
  return result
end

return verdict
