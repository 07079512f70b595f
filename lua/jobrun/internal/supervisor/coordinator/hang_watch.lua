-- Surveys an attempt whose ranks wait or are silent, to warn of it or to end it.
local hang = require "jobrun.internal.report.hang"
local open_surveys = require "jobrun.internal.supervisor.coordinator.open_surveys"

local hang_watch = {}

---@param attempt jobrun.CoordinatedAttempt
---@return boolean
local function is_decided(attempt)
  return (attempt.failure or attempt.exceeded or attempt.stop_order) ~= nil or attempt.is_ending or attempt.pending == 0
end

---@param attempt jobrun.CoordinatedAttempt
function hang_watch.warn(attempt)
  attempt:survey("stacks", function(states)
    local waited, now = hang.longest_wait(states), attempt.agenda.now
    -- Ranks that came to one wait at different times each find it overdue.
    local is_known = attempt.warned_at and now - waited <= attempt.warned_at
    if waited > 0 and not is_known and not (attempt.failure or attempt.exceeded or attempt.is_ending) then
      attempt.warned_at = now
      attempt.agenda:order { kind = "log", lines = hang.warning(states, attempt.launch), tone = "warning" }
    end
  end)
end

---@param attempt jobrun.CoordinatedAttempt
---@param seconds number
function hang_watch.watch_for_stall(attempt, seconds)
  local timeout = attempt.launch.stall_timeout
  attempt:after("stall", seconds, function()
    attempt:survey("state", function(states)
      if is_decided(attempt) then
        return
      elseif not states.silence or next(attempt.paused) then
        return hang_watch.watch_for_stall(attempt, math.min(timeout, open_surveys.SECONDS_TO_ANSWER))
      end
      local silence = math.min(states.silence, attempt.agenda.now - attempt.resumed_at)
      if silence < timeout then
        return hang_watch.watch_for_stall(attempt, timeout - silence)
      end
      attempt.exceeded = "stall_timeout"
      attempt:end_after_survey "final"
    end)
  end)
end

---An agent repeats this for as long as it holds. The survey first lets a stalled disk show.
---@param attempt jobrun.CoordinatedAttempt
---@param limit "hang_timeout"|"progress_timeout"
function hang_watch.take_hang(attempt, limit)
  if attempt.is_checking_hang then
    return
  end
  attempt.is_checking_hang = true
  local asked_at = attempt.agenda.now
  attempt:survey("state", function()
    attempt.is_checking_hang = false
    if not is_decided(attempt) and not next(attempt.paused) and attempt.resumed_at < asked_at then
      attempt.exceeded = limit
      attempt:end_after_survey "final"
    end
  end)
end

return hang_watch
