-- Network addresses as text.
local fs = require "jobrun.internal.base.fs"
local lazy = require "jobrun.internal.base.lazy"
local net = require "jobrun.internal.c.net"
local system = require "jobrun.internal.c.system"

local process = lazy "jobrun.internal.c.process"

local address = {}

---@param host string A name or an address.
---@return boolean
function address.is_loopback(host)
  return host:find("^127%.[%d.]+$") ~= nil or host == "::1" or host == "localhost"
end

---@param host string
---@param port? integer
---@return string
function address.join(host, port)
  if host:find(":") then
    host = "[" .. host .. "]"
  end
  return port and host .. ":" .. port or host
end

---@param endpoint string As in "node1:29500" or "[::1]:29500"; the port may be left out.
---@return string? host
---@return integer? port
function address.split(endpoint)
  local host, rest = endpoint:match("^%[([%x:.%%%w]+)%](.*)$")
  if not host then
    host, rest = endpoint:match("^([%w._-]+)(.*)$")
  end
  local port = rest and math.tointeger(tonumber(rest:match("^:(%d+)$")))
  if rest == "" or port and port <= 65535 then
    return host, port
  end
  return nil, port
end

---@param own string One of this machine's addresses.
---@return string? name
function address.interface_of(own)
  for _, interface in ipairs(net.interfaces()) do
    if interface.address == own or address.is_loopback(own) and address.is_loopback(interface.address) then
      return interface.name
    end
  end
end

---@param interface? string
---@return string[] addresses This machine's that others may reach, those of its host name first.
function address.own(interface)
  local is_named, named, others = {}, {}, {}
  if not interface then
    for _, known in ipairs(net.resolve(system.host()) or {}) do
      is_named[known] = true
    end
  end
  for _, entry in ipairs(net.interfaces()) do
    local is_wanted
    if interface then
      is_wanted = entry.name == interface
    else
      is_wanted = not address.is_loopback(entry.address)
    end
    if is_wanted and not entry.address:find("%%") then
      table.insert(is_named[entry.address] and named or others, entry.address)
    end
  end
  return table.move(others, 1, #others, #named + 1, named)
end

---Equal for processes that can pass each other descriptors.
---@return string
function address.machine()
  local boot = fs.read("/proc/sys/kernel/random/boot_id") or system.host()
  return ("%s %s %d"):format(boot:match("%S*"), system.read_link("/proc/self/ns/net"), process.user())
end

return address
