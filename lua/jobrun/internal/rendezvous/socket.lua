-- The rendezvous of one machine: an abstract Unix socket, named after the launcher's job.
local net = require "jobrun.internal.c.net"

---@param job string
---@return jobrun.Way
return function(job)
  local name = ("@jobrun-job-%016x%016x"):format((">i8i8"):unpack(net.sign("jobrun", job)))
  return {
    job = job,
    where = "a socket on this machine",
    listen = function()
      return net.listen(name)
    end,
    find = function()
      return { { address = name } }
    end,
  }
end
