-- Tells when a stalled disk holds up the ranks. That is a pause, and nobody's fault.
local fs = require "jobrun.internal.base.fs"
local log = require "jobrun.internal.base.log"
local text = require "jobrun.internal.base.text"

local disk_watch = {}

local SECONDS_TO_PAUSE, SECONDS_TO_WARN = 0.25, 5

---@type table<jobrun.Attempt, true>
local has_warned = setmetatable({}, { __mode = "k" })

---@param pid integer|string
---@return boolean waits It or a descendant waits in the kernel, as for a disk.
local function waits_in_kernel(pid)
  if (fs.read(("/proc/%s/status"):format(pid)) or ""):find("\nState:%s*D") then
    return true
  end
  for child in (fs.read(("/proc/%s/task/%s/children"):format(pid, pid)) or ""):gmatch("%d+") do
    if waits_in_kernel(child) then
      return true
    end
  end
  return false
end

---@param attempt jobrun.Attempt
---@return boolean
local function any_rank_waits(attempt)
  for _, rank in ipairs(attempt.ranks) do
    if not rank.exit and waits_in_kernel(rank.pid) then
      return true
    end
  end
  return false
end

---Ranks that write no output give no sign of a stall, so the logs' thread is made to try the disk.
---@param attempt jobrun.Attempt
---@return number? seconds Until `check` can tell; nil if no rank seems to wait for a disk.
function disk_watch.probe(attempt)
  if any_rank_waits(attempt) then
    attempt.processes:touch_log()
    return 1.2 * SECONDS_TO_PAUSE
  end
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
