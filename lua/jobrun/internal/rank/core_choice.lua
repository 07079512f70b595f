-- Which CPUs a rank is bound to. The ranks share out those that the job was given, so two jobs on one machine crowd no
-- core more than they would unbound.

---@class jobrun.CoreRequest
---@field mode "cores"|"exclusive"|"node"|"socket"|"core-complex"
---@field topology jobrun.Topology
---@field allowed integer[]
---@field ranks integer How many share them.
---@field buses table<integer, string> By rank among those, from 0: its GPU's address.

---@param cpus integer[]
---@return table<integer, true>
local function set_of(cpus)
  local set = {}
  for _, cpu in ipairs(cpus) do
    set[cpu] = true
  end
  return set
end

---@param cpus integer[]
---@param set table<integer, true>
---@return integer[]
local function within(cpus, set)
  local kept = {}
  for _, cpu in ipairs(cpus) do
    kept[#kept + 1] = set[cpu] and cpu or nil
  end
  return kept
end

---@param groups integer[][]
---@param cpus integer[]
---@return integer[][] parts Of each group that has some of them; or all as one, if no group has.
local function divided(groups, cpus)
  local parts, set = {}, set_of(cpus)
  for _, group in ipairs(groups) do
    local part = within(group, set)
    parts[#parts + 1] = part[1] and part or nil
  end
  return parts[1] and parts or { cpus }
end

---@param groups integer[][]
---@param first integer
---@param last integer
---@return integer[]
local function joined(groups, first, last)
  local cpus = {}
  for index = first, last do
    table.move(groups[index], 1, #groups[index], #cpus + 1, cpus)
  end
  return cpus
end

---Whole cores where there are enough.
---@param cores integer[][]
---@param place integer From 0.
---@param sharers integer
---@return integer[]
local function share_of(cores, place, sharers)
  if #cores < sharers then
    local cpus = joined(cores, 1, #cores)
    cores = {}
    for index, cpu in ipairs(cpus) do
      cores[index] = { cpu }
    end
  end
  local first = #cores * place // sharers + 1
  return joined(cores, first, math.max(first, #cores * (place + 1) // sharers))
end

---Ranks without a GPU are dealt evenly over the machine.
---@param request jobrun.CoreRequest
---@param rank integer
---@return integer[] cpus
---@return boolean? is_far Its GPU's are not among the job's.
local function home_of(request, rank)
  local of_gpu = request.topology.pci[request.buses[rank]]
  local near = of_gpu and within(of_gpu, set_of(request.allowed))
  if near and near[1] then
    return near
  elseif request.mode == "cores" or request.mode == "exclusive" then
    return request.allowed, near ~= nil
  end
  local nodes = divided(request.topology.node, request.allowed)
  return nodes[#nodes * rank // request.ranks + 1], near ~= nil
end

---@param request jobrun.CoreRequest
---@param rank integer From 0.
---@return integer[] cpus
---@return boolean? is_far From its GPU.
return function(request, rank)
  local topology, mode, home, is_far = request.topology, request.mode, home_of(request, rank)
  if mode == "node" then
    return home, is_far
  elseif mode == "socket" then
    local sockets, set = {}, set_of(home)
    for _, socket in ipairs(divided(topology.socket, request.allowed)) do
      sockets[#sockets + 1] = within(socket, set)[1] and socket or nil
    end
    return joined(sockets, 1, #sockets), is_far
  end
  local place, sharers, key = 0, 0, table.concat(home, " ")
  for other = 0, request.ranks - 1 do
    local its_home = home_of(request, other)
    if its_home == home or table.concat(its_home, " ") == key then
      place, sharers = other < rank and place + 1 or place, sharers + 1
    end
  end
  if mode == "core-complex" then
    local caches = divided(topology.cache, home)
    return caches[place % #caches + 1], is_far
  end
  return share_of(divided(topology.core, home), place, sharers), is_far
end
