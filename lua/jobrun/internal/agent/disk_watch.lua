-- Tells when a stalled disk holds up the ranks. That is a pause, and nobody's fault.
local fs = require "jobrun.internal.base.fs"
local log = require "jobrun.internal.base.log"
local text = require "jobrun.internal.base.text"

local disk_watch = {}

local SECONDS_TO_PAUSE, SECONDS_TO_WARN = 0.25, 5

---@type table<jobrun.Attempt, true>
local has_warned = setmetatable({}, { __mode = "k" })

---@param attempt jobrun.Attempt
---@return boolean any_waits In the kernel, as for a disk.
local function any_rank_waits(attempt)
  for _, rank in ipairs(attempt.ranks) do
    if not rank.exit and (fs.read(("/proc/%d/status"):format(rank.pid)) or ""):find("\nState:%s*D") then
      return true
    end
  end
  return false
end

---@param attempt jobrun.Attempt
function disk_watch.check(attempt)
  local waited, holds_output = attempt.processes:disk_wait()
  local is_paused = waited > SECONDS_TO_PAUSE and (holds_output or any_rank_waits(attempt))
  attempt:pause_for("disk", is_paused)
  if is_paused then
    attempt:after("disk", SECONDS_TO_PAUSE, function()
      disk_watch.check(attempt)
    end)
  end
  if waited > SECONDS_TO_WARN and not has_warned[attempt] then
    has_warned[attempt] = true
    log.warn("the disk of %s has not answered for %s; the logs wait for it", attempt.work.log_dir, text.elapsed(waited))
  end
end

return disk_watch
