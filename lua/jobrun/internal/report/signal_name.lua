local supervisor = require "jobrun.internal.c.supervisor"

---@param number integer
---@return string name As in "SIGTERM".
return function(number)
  local name = supervisor.signal_name(number)
  return name and "SIG" .. name or "signal " .. number
end
