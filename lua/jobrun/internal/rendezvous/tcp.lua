-- The rendezvous at a host that all nodes know.
local address = require "jobrun.internal.platform.address"
local net = require "jobrun.internal.c.net"

-- Below the ports that Linux hands out by itself.
local FIRST_DERIVED_PORT, DERIVED_PORTS, PORTS_TRIED = 20000, 12000, 4

---@param job string
---@return integer[] ports The leader takes the first that is free.
local function derived_ports(job)
  local digest, ports = net.sign("jobrun", job), {}
  for index = 1, PORTS_TRIED do
    ports[index] = FIRST_DERIVED_PORT + (">I4"):unpack(digest, 4 * index) % DERIVED_PORTS
  end
  return ports
end

---@param host string
---@return string address Any, unless the job stays on this machine.
local function address_to_bind(host)
  if host == "localhost" then
    return "127.0.0.1"
  end
  return address.is_loopback(host) and host or ""
end

---@param host string
---@param ports integer[]
---@return integer? listener
---@return string? reason
local function listen(host, ports)
  local listener, reason, code
  for _, port in ipairs(ports) do
    listener, reason, code = net.listen(address_to_bind(host), port)
    if code ~= net.EADDRINUSE then
      break
    end
  end
  if host:find(":") and code ~= net.EADDRINUSE then
    local probe = net.listen("::1")
    if not probe then
      return nil, "IPv6 is off on this machine"
    end
    net.close(probe)
  end
  return listener, reason
end

---@param host string
---@param port? integer
---@param job? string Without a port, some are derived from this.
---@param other_name? string Of that host, which is tried next.
---@return jobrun.Way
return function(host, port, job, other_name)
  local ports = { port }
  if port then
    job = ""
  else
    ports = derived_ports(job or "")
  end
  ---@type jobrun.Way
  return {
    job = job or "",
    where = "tcp://" .. address.join(host, ports[1]),
    bind = address_to_bind(host),
    listen = function()
      return listen(host, ports)
    end,
    may_lead = function()
      for _, one in ipairs(net.resolve(host) or {}) do
        if address.interface_of(one) then
          return true
        end
      end
      return false
    end,
    is_unknown = function()
      return not net.resolve(host)
    end,
    publish = function(rendezvous)
      rendezvous.where = "tcp://" .. address.join(host, net.ends(assert(rendezvous.listener)).port)
    end,
    find = function()
      local addresses, problem = net.resolve(host)
      local endpoints, others = {}, other_name and other_name ~= host and net.resolve(other_name) or {}
      addresses = table.move(others, 1, #others, #(addresses or {}) + 1, addresses or {})
      for _, each_port in ipairs(ports) do
        for _, one in ipairs(addresses) do
          table.insert(endpoints, { address = one, port = each_port })
        end
      end
      return endpoints, problem
    end,
  }
end
