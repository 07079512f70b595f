-- A run's status as it is now: "died" where the file says "running" and no supervisor is left.
local lazy = require "jobrun.internal.base.lazy"
local status_file = require "jobrun.internal.rundir.status_file"
local user_error = require "jobrun.internal.base.user_error"

local liveness = lazy "jobrun.internal.rundir.liveness"

---Refuses a file that is damaged or can't be read.
---@param dir string
---@return jobrun.Status? status Nil if it has none.
---@return number? silence Seconds since another host's last sign of life.
return function(dir)
  local status, fault = status_file.read(dir)
  if fault == "damaged" then
    user_error.raise("%s/status.json is damaged; `jobrun resume` goes on with the run, and writes a new one", dir)
  end
  if not status or status.state ~= "running" then
    return status
  end
  local has_died, silence = liveness.has_died(dir, status)
  if has_died then
    -- Read again: it may have ended and let go of its lock in between, or have been resumed.
    local judged = status
    status = status_file.read(dir) or status
    if status.state == "running" and status.pid == judged.pid and status.host == judged.host then
      status.state = "died"
    end
  end
  return status, silence
end
