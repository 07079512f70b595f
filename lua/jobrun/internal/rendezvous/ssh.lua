-- The rendezvous of `--hosts`: the other nodes are started once node 0 listens, and are told where.
local address = require "jobrun.internal.platform.address"
local leader_record = require "jobrun.internal.rendezvous.leader_record"
local net = require "jobrun.internal.c.net"
local ssh_node = require "jobrun.internal.platform.ssh_node"

---@param launch table Of a `rendezvous` only the port counts, since node 0 is the first host whatever that names.
---@return jobrun.Way
return function(launch)
  local _, port = address.split((launch.rendezvous or ""):match("^tcp://(.*)$") or "")
  ---@type jobrun.Way
  return {
    job = "",
    where = port and ("port %d of the first host"):format(port) or "the first host",
    bind = "",
    listen = function()
      return net.listen("", port)
    end,
    publish = function(rendezvous)
      local taken = assert(net.ends(assert(rendezvous.listener)).port)
      ssh_node.tell {
        kind = "listens",
        record = leader_record.write(taken, nil, launch.interface, ssh_node.reached_at()),
      }
    end,
    find = function()
      return leader_record.read(ssh_node.place.records[1] or "") or {}, "it has no address that others can reach"
    end,
  }
end
