-- Evidence that the kernel ended a process for want of memory.
local fs = require "jobrun.internal.base.fs"

local oom = {}

---How many processes the kernel has killed in this cgroup, if it says.
---@return integer?
function oom.kills()
  local groups = "\n" .. (fs.read("/proc/self/cgroup") or "")
  local legacy, unified = groups:match("\n%d+:memory:([^\n]*)"), groups:match("\n0::([^\n]*)")
  local counters
  if legacy then
    counters = fs.read("/sys/fs/cgroup/memory" .. legacy .. "/memory.oom_control")
      or fs.read("/sys/fs/cgroup/memory/memory.oom_control")
  end
  if unified and not counters then
    counters = fs.read("/sys/fs/cgroup" .. unified .. "/memory.events")
  end
  return math.tointeger(tonumber((counters or ""):match("oom_kill (%d+)")))
end

return oom
