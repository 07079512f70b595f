-- `launch.bind = "cores"`. The ranks share out all the CPUs that the job was given, so two jobs on
-- one machine crowd no core more than they would unbound.
local fs = require "jobrun.internal.base.fs"
local process = require "jobrun.internal.c.process"

---@param cpu integer
---@return integer place Neighbours share a core, and then a socket.
local function place_of(cpu)
  local function read(name)
    local content = fs.read(("/sys/devices/system/cpu/cpu%d/topology/%s"):format(cpu, name))
    return math.tointeger(tonumber((content or ""):match("^%d+"))) or 0
  end
  return read "physical_package_id" << 40 | read "thread_siblings_list" << 20 | cpu
end

---@param index integer Among this supervisor's ranks, from 0.
---@param ranks integer
return function(index, ranks)
  local cpus, places = process.cpus(), {}
  for _, cpu in ipairs(cpus) do
    places[cpu] = place_of(cpu)
  end
  table.sort(cpus, function(a, b)
    return places[a] < places[b]
  end)
  ---@type string?
  local reason = "they can't be listed"
  local first = #cpus * index // ranks + 1
  if #cpus > 0 then
    reason = select(2, process.bind(table.unpack(cpus, first, math.max(first, #cpus * (index + 1) // ranks))))
  end
  if reason then
    io.stderr:write("warning: this rank is not bound to its cores: ", reason, "\n")
  end
end
