-- Decides from how the ranks ended how the attempt ended, and what to tell the user.
local supervisor = require "jobrun.native.supervisor"
local system = require "jobrun.native.system"
local text = require "jobrun.base.text"

local verdict = {}

local SIGKILL = 9
local TIMED_OUT = 124

---@class jobrun.Verdict
---@field state "succeeded"|"failed"|"stopped"
---@field code integer
---@field cause? jobrun.Cause
---@field lines string[] For the terminal.
---@field stop_signal? integer A stop was asked for, whatever the state.

---@param number integer
---@return string
function verdict.signal_name(number)
  local name = supervisor.signal_name(number)
  return name and "SIG" .. name or "signal " .. number
end

---@param rank jobrun.RankOutcome
---@return string
local function how_it_ended(rank)
  if rank.report then
    return rank.report
  elseif not rank.signal then
    return ("exited with status %d"):format(rank.code)
  end
  local message = "killed by " .. verdict.signal_name(rank.signal)
  if rank.signal == SIGKILL then
    return ("%s, which jobrun did not send; its peak memory was %d MiB"):format(message, rank.peak_kib // 1024)
  end
  return message
end

---@param outcome jobrun.Outcome
---@param first jobrun.RankOutcome
---@return string?
local function of_other_ranks(outcome, first)
  local failed, ended = {}, {}
  for _, rank in ipairs(outcome.ranks) do
    if rank ~= first and rank.code ~= 0 then
      table.insert(rank.report and failed or ended, rank.rank)
    end
  end
  local function listed(ranks)
    return (#ranks == 1 and "rank " or "ranks ") .. text.series(ranks)
  end
  local clauses = {}
  clauses[#clauses + 1] = #failed > 0 and listed(failed) .. " failed after it" or nil
  clauses[#clauses + 1] = #ended > 0 and listed(ended) .. (#ended == 1 and " was ended" or " were ended") or nil
  return #clauses > 0 and table.concat(clauses, "; ") or nil
end

---@param outcome jobrun.Outcome
---@param first jobrun.RankOutcome
---@param dir? string
---@return jobrun.Verdict
local function failure_of(outcome, first, dir)
  local cause = { rank = first.rank, host = system.host(), pid = first.pid, message = how_it_ended(first) }
  local lines = { ("rank %d on %s (pid %d) failed: %s"):format(cause.rank, cause.host, cause.pid, cause.message) }
  lines[#lines + 1] = of_other_ranks(outcome, first)
  lines[#lines + 1] = dir and ("its log: %s/rank%d.log"):format(dir, first.rank)
  return { state = "failed", code = first.reported_code or first.code, cause = cause, lines = lines }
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
  local result = verdict.without_culprit("stopped", 128 + signal, "stopped by " .. verdict.signal_name(signal))
  result.stop_signal = signal
  return result
end

---@param outcome jobrun.Outcome
---@param launch table
---@param lines string[]
local function add_remarks(outcome, launch, lines)
  local killed = {}
  for _, rank in ipairs(outcome.ranks) do
    killed[#killed + 1] = rank.was_killed and rank.rank or nil
    if rank.log_error then
      table.insert(lines, 1, ("warning: rank%d.log is incomplete: %s"):format(rank.rank, rank.log_error))
    end
  end
  if outcome.grace_ran_out and #killed > 0 then
    local who = (#killed == 1 and "rank " or "ranks ") .. text.series(killed)
    table.insert(
      lines,
      1,
      ("killed %s, still running after %s s; raise launch.grace to wait longer"):format(who, launch.grace)
    )
  end
  if outcome.left_processes then
    table.insert(lines, 1, "warning: some of the job's processes could not be ended")
  end
end

---@param outcome jobrun.Outcome
---@param launch table
---@param dir? string Where the logs are.
---@return jobrun.Verdict
function verdict.of(outcome, launch, dir)
  local first, stop = outcome.first_failed and outcome.ranks[outcome.first_failed + 1], outcome.stop_signal
  local result
  -- A scheduler signals every process, so a rank may die of the stop signal before we hear of it.
  if stop and (not first or first.code == 128 + stop and not first.report) then
    result = verdict.stopped_by(stop)
  elseif outcome.stalled then
    result = verdict.without_culprit(
      "failed",
      TIMED_OUT,
      ("no rank wrote anything for %s s; if that is no fault, raise launch.stall_timeout"):format(launch.stall_timeout)
    )
  elseif first then
    result = failure_of(outcome, first, dir)
  else
    result = { state = "succeeded", code = 0, lines = {} }
  end
  result.stop_signal = stop
  add_remarks(outcome, launch, result.lines)
  return result
end

return verdict
