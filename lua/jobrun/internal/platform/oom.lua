-- Evidence that the kernel ended a process for want of memory.
local fs = require "jobrun.internal.base.fs"

local memory = {}

---How many processes the kernel has killed in this cgroup, if it says.
---@return integer?
function memory.kills()
  local groups = "\n" .. (fs.read("/proc/self/cgroup") or "")
  local legacy, unified = groups:match("\n%d+:memory:([^\n]*)"), groups:match("\n0::([^\n]*)")
  local counters = legacy
      and (fs.read("/sys/fs/cgroup/memory" .. legacy .. "/memory.oom_control") or fs.read(
        "/sys/fs/cgroup/memory/memory.oom_control"
      ))
    or unified and fs.read("/sys/fs/cgroup" .. unified .. "/memory.events")
  return math.tointeger(tonumber((counters or ""):match("oom_kill (%d+)")))
end

return memory
