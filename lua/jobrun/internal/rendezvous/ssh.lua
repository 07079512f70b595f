-- The rendezvous of `--hosts`: the other nodes are started once node 0 listens, and are told where.
local leader_record = require "jobrun.internal.rendezvous.leader_record"
local net = require "jobrun.internal.c.net"
local ssh_node = require "jobrun.internal.platform.ssh_node"

---@return jobrun.Way
local function on_any_port()
  ---@type jobrun.Way
  return {
    job = "",
    where = "the first of the hosts",
    bind = "",
    listen = function()
      return net.listen("")
    end,
    find = function()
      return leader_record.read(ssh_node.place.records[1]) or {}, "it has no address that others can reach"
    end,
  }
end

---@param given? jobrun.Way From `launch.rendezvous`.
---@param interface? string
---@return jobrun.Way
return function(given, interface)
  local way = given or on_any_port()
  local publish = way.publish
  function way.publish(rendezvous)
    if publish then
      publish(rendezvous)
    end
    local port = assert(net.ends(assert(rendezvous.listener)).port)
    ssh_node.tell { kind = "listens", record = leader_record.write(port, nil, interface, ssh_node.reached_at()) }
  end
  return way
end
