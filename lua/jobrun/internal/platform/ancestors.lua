-- The processes above this one.
local fs = require "jobrun.internal.base.fs"

local ancestors = {}

local MOST_ANCESTORS = 64

---@param name string Of a variable.
---@param pid integer|string The nearest.
---@return (integer|string)[] pids From that one up, as long as they were started with this process's value.
function ancestors.sharing(name, pid)
  local wanted, pids = ("\0%s=%s\0"):format(name, os.getenv(name)), {}
  while #pids < MOST_ANCESTORS and ("\0" .. (fs.read(("/proc/%s/environ"):format(pid)) or "")):find(wanted, 1, true) do
    table.insert(pids, pid)
    pid = (fs.read(("/proc/%s/status"):format(pid)) or ""):match("\nPPid:%s*(%d+)") or 0
  end
  return pids
end

return ancestors
