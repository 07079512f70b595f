-- How an attempt or a run ended, and in what words. A job that succeeds loads nothing further.
local lazy = require "jobrun.internal.base.lazy"

local failure = lazy "jobrun.internal.report.failure"
local remarks = lazy "jobrun.internal.report.remarks"
local signal_name = lazy "jobrun.internal.report.signal_name"
local teardown = lazy "jobrun.internal.report.teardown"
local text = lazy "jobrun.internal.base.text"

local results = {}

local KILL = 9

---@class jobrun.Result
---@field state "succeeded"|"failed"|"stopped"
---@field code integer
---@field cause? jobrun.Cause
---@field lines string[] For the terminal.
---@field log? string The culprit's.
---@field reason? string Why a job hook ended the run early and well.
---@field is_permanent? boolean A restart would not help.

---@param reason? string A job hook's.
---@return jobrun.Result
function results.success(reason)
  return { state = "succeeded", code = 0, reason = reason, lines = { reason and "ended early: " .. reason } }
end

---@param state "failed"|"stopped"
---@param code integer
---@param kind jobrun.CauseKind
---@param message string
---@return jobrun.Result
function results.without_culprit(state, code, kind, message)
  return { state = state, code = code, cause = { kind = kind, message = message }, lines = { message } }
end

---@param signal integer
---@return jobrun.Result
function results.stopped_by(signal)
  local how = signal == KILL and "jobrun was killed by " or "asked to stop by "
  return results.without_culprit("stopped", 128 + signal, "signal", how .. signal_name(signal))
end

---@param outcome jobrun.Outcome
---@return boolean
local function has_remarks(outcome)
  for _, done in pairs(outcome.done) do
    if done.grace_ran_out or done.survivors[1] or next(done.log_errors) then
      return true
    end
  end
  return false
end

---@param outcome jobrun.Outcome
---@param result jobrun.Result A failure. It is added to.
local function add_gpu_fault(outcome, result)
  for _, done in pairs(outcome.done) do
    for _, rank in ipairs(done.ranks) do
      if rank.rank == result.cause.rank and rank.gpu_fault then
        table.insert(result.lines, "its " .. text.excerpt(rank.gpu_fault, 1000))
      end
    end
  end
end

---@param outcome jobrun.Outcome
---@param finding? jobrun.Finding
---@param launch table
---@param dir? string Where the logs are.
---@return jobrun.Result
function results.of(outcome, finding, launch, dir)
  local result = results.success(outcome.success_reason)
  if finding and finding.kind == "stop" then
    result = results.stopped_by(finding.signal)
  elseif finding then
    result = failure.describe(finding, outcome.layout, launch)
  end
  if result.state == "failed" then
    add_gpu_fault(outcome, result)
  end
  if dir and result.cause and result.cause.rank then
    result.log = ("%s/rank%d.log"):format(dir, result.cause.rank)
  end
  if finding or outcome.success_reason then
    teardown.add_lines(outcome, result)
  end
  if has_remarks(outcome) then
    local lines = remarks(outcome, launch)
    result.lines = table.move(result.lines, 1, #result.lines, #lines + 1, lines)
  end
  return result
end

return results
