-- Gathers what is known of how a rank ended, while its control block and its output are at hand.
local lazy = require "jobrun.internal.base.lazy"
local oom = require "jobrun.internal.platform.oom"
local supervisor = require "jobrun.internal.c.supervisor"
local system = require "jobrun.internal.c.system"

local stderr_tail = lazy "jobrun.internal.report.stderr_tail"
local torch_errors = lazy "jobrun.internal.report.torch_errors"

local exit_info = {}

local LONGEST_TAIL = 8192

---@class jobrun.ExitInfo
---@field rank integer
---@field pid integer
---@field code integer
---@field mismatch_at? string As in its cell.
---@field age number Seconds since it failed or ended. The rest is there only if its status is not 0.
---@field failure_kind? jobrun.CauseKind
---@field suspicion? "own"|"raised"|"secondary" Where the first to be announced need not be the cause: it failed by itself; it raised an error and was ended; it only lost a peer.
---@field is_permanent? boolean A restart would not help.
---@field signal? integer
---@field peak_kib? integer
---@field report? string Its own.
---@field reported_code? integer
---@field fault? "mismatch"|"deadlock"|"peer_exited" Of the collective behind that report.
---@field exited_peer? integer
---@field stack? string Where its Lua was.
---@field waiting_in? string
---@field awaited? integer[]
---@field stderr_tail? string
---@field has_traceback? boolean
---@field was_signalled? boolean These three are as in jobrun.LocalRank.
---@field was_spared? boolean
---@field was_killed? boolean
---@field teardown? "not_begun"|"begun"|"hurried"|"unheard" Absent if it has none.
---@field torch? jobrun.TorchFacts
---@field python_stack? string[] At its last wait, or at a crash.
---@field torch_cause? string If PyTorch's error shows that other ranks didn't come, or came with something else.
---@field gpu_fault? string As in "GPU, number 2, is lost".
---@field closing_errors? string A line for each of on_error and teardown that failed.

---@param attempt jobrun.Attempt
---@param signal? integer The one that killed the process.
---@return jobrun.CauseKind
function exit_info.kind_of_exit(attempt, signal)
  local earlier_kills = attempt.memory_kills
  if signal == supervisor.signals.KILL and earlier_kills and (oom.kills() or 0) > earlier_kills then
    return "memory"
  end
  return signal and "signal" or "exit"
end

---@param attempt jobrun.Attempt
---@param rank jobrun.LocalRank One that has failed.
---@return string? cause As in jobrun.ExitInfo.
---@return boolean? has_timed_out
function exit_info.torch_cause(attempt, rank)
  local probe = attempt.inspector and attempt.inspector:probe_of(rank.rank)
  if probe and probe.is_trainer then
    return torch_errors.cause(attempt.control:rank(rank.rank).report or attempt.processes:stderr_tail(rank.rank))
  end
end

---@param attempt jobrun.Attempt
---@param rank jobrun.LocalRank
---@param info jobrun.ExitInfo It is added to.
local function add_findings(attempt, rank, info)
  local facts, stack = attempt.inspector:findings(rank.rank)
  local cause, has_timed_out = exit_info.torch_cause(attempt, rank)
  local has_crashed = info.signal and info.signal ~= supervisor.signals.KILL and not rank.was_signalled
  if facts and (facts.gave_up or has_crashed) and stack and stack[1] then
    info.python_stack = stack
  end
  info.torch, info.torch_cause = facts and facts.gave_up and facts or nil, cause
  if has_timed_out then
    info.failure_kind = "timeout"
  end
  if cause and info.suspicion == "secondary" then
    info.suspicion = "own"
  end
end

---@param attempt jobrun.Attempt
---@param rank jobrun.LocalRank One that has exited.
---@return jobrun.ExitInfo
function exit_info.of(attempt, rank)
  local exit = assert(rank.exit)
  if exit.code == 0 then
    local age, mismatch_at = system.clock() - rank.exited_at, attempt.control:rank(rank.rank).mismatch_at
    return { rank = rank.rank, pid = rank.pid, code = 0, age = age, mismatch_at = mismatch_at }
  end
  local cell, tail = attempt.control:rank(rank.rank, true), stderr_tail.read(attempt.processes:stderr_tail(rank.rank))
  ---@type jobrun.ExitInfo
  local info = {
    rank = rank.rank,
    pid = rank.pid,
    code = exit.code,
    age = 0,
    failure_kind = exit_info.kind_of_exit(attempt, exit.signal),
    signal = exit.signal,
    peak_kib = exit.peak_kib,
    report = cell.report,
    reported_code = cell.reported_code,
    fault = cell.fault,
    exited_peer = cell.exited_peer,
    mismatch_at = cell.mismatch_at,
    waiting_in = cell.waiting_in,
    awaited = cell.awaited,
    stderr_tail = tail.text,
    has_traceback = tail.has_traceback,
    was_signalled = rank.was_signalled,
    was_spared = rank.was_spared,
    was_killed = rank.was_killed,
    closing_errors = cell.closing_errors,
  }
  attempt.work.driver.explain_exit(attempt, rank, cell, info)
  if attempt.inspector then
    add_findings(attempt, rank, info)
  end
  local failed_at = rank.exited_at
  -- SIGKILL comes from outside, so an earlier stack or traceback says nothing of it.
  if exit.signal ~= supervisor.signals.KILL then
    info.stack = cell.stack
    if info.has_traceback and rank.traceback_at then
      failed_at = rank.traceback_at
    end
  end
  info.age, info.stderr_tail = system.clock() - (cell.failed_at or failed_at), info.stderr_tail:sub(-LONGEST_TAIL)
  return info
end

return exit_info
