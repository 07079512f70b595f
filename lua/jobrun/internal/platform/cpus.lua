-- The CPUs that this process may run on.
local fs = require "jobrun.internal.base.fs"
local process = require "jobrun.internal.c.process"

local cpus = {}

---@param cpu integer
---@return integer
local function place_of(cpu)
  local function read(name)
    local content = fs.read(("/sys/devices/system/cpu/cpu%d/topology/%s"):format(cpu, name))
    return math.tointeger(tonumber((content or ""):match("^%d+"))) or 0
  end
  return read "physical_package_id" << 40 | read "thread_siblings_list" << 20 | cpu
end

---@return integer[] numbers Neighbours share a core, and then a socket.
function cpus.in_order()
  local numbers, places = process.cpus(), {}
  for _, cpu in ipairs(numbers) do
    places[cpu] = place_of(cpu)
  end
  table.sort(numbers, function(a, b)
    return places[a] < places[b]
  end)
  return numbers
end

---@return boolean are_fewer Than the machine has.
function cpus.are_restricted()
  local online = 0
  for first, last in (fs.read("/sys/devices/system/cpu/online") or ""):gmatch("(%d+)%-?(%d*)") do
    online = online + (tonumber(last) or tonumber(first)) - tonumber(first) + 1
  end
  return #process.cpus() < online
end

return cpus
