-- How a leader whose address nobody knows writes it down: one word, which a file and every store can hold.
local address = require "jobrun.internal.platform.address"
local net = require "jobrun.internal.c.net"

local leader_record = {}

local FORMAT = "jobrun1"
local MOST_ADDRESSES = 8

---@return string
local function machine_tag()
  return ("%016x"):format((">i8"):unpack(net.sign("jobrun", address.machine())))
end

---@param port integer
---@param token? string Only where the carrier is private.
---@param interface? string
---@param favourite? string The address that is tried first, if it is one of this machine's.
---@return string
function leader_record.write(port, token, interface, favourite)
  local addresses = {}
  for _, own in ipairs(address.own(interface)) do
    table.insert(addresses, own == favourite and 1 or #addresses + 1, own)
  end
  return table.concat(
    { FORMAT, machine_tag(), port, token or "-", table.unpack(addresses, 1, math.min(#addresses, MOST_ADDRESSES)) },
    ","
  )
end

---@param written string
---@return jobrun.Endpoint[]? endpoints Nil if it is no record.
function leader_record.read(written)
  local machine, port, token, addresses = written:match("^" .. FORMAT .. ",(%x+),(%d+),([%x-]+)(%S*)%s*$")
  if not machine or #port > 5 then
    return nil
  end
  if machine == machine_tag() then
    addresses = "127.0.0.1" .. addresses
  end
  if token == "-" then
    token = nil
  end
  local endpoints = {}
  for one in addresses:gmatch("[^,]+") do
    table.insert(endpoints, { address = one, port = math.tointeger(tonumber(port)), token = token })
  end
  return endpoints
end

return leader_record
