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

---The CPUs that suit some ranks. As parts of one tree, two homes are apart, or one lies in the other.
---@class jobrun.CoreHome
---@field cpus integer[] In the order of the job's.
---@field set table<integer, true>
---@field ranks integer[]

---Ranks without a GPU are dealt evenly over the machine.
---@param request jobrun.CoreRequest
---@param rank integer
---@return integer[] part Of the machine.
---@return boolean? is_far Its GPU's CPUs are not among the job's.
local function part_for(request, rank)
  local of_gpu = request.topology.pci[request.buses[rank]]
  if of_gpu and within(of_gpu, set_of(request.allowed))[1] then
    return of_gpu
  elseif request.mode == "cores" or request.mode == "exclusive" then
    return request.allowed, of_gpu ~= nil
  end
  local nodes = divided(request.topology.node, request.allowed)
  return nodes[#nodes * rank // request.ranks + 1], of_gpu ~= nil
end

---@param request jobrun.CoreRequest
---@return jobrun.CoreHome[] homes The largest first.
---@return table<integer, jobrun.CoreHome> by_rank
local function homes_of(request)
  local homes, by_rank, by_part, by_cpus = {}, {}, {}, {}
  for rank = 0, request.ranks - 1 do
    local part = part_for(request, rank)
    if not by_part[part] then
      local cpus = within(request.allowed, set_of(part))
      local key = table.concat(cpus, " ")
      if not by_cpus[key] then
        by_cpus[key] = { cpus = cpus, set = set_of(cpus), ranks = {} }
        table.insert(homes, by_cpus[key])
      end
      by_part[part] = by_cpus[key]
    end
    by_rank[rank] = by_part[part]
    table.insert(by_rank[rank].ranks, rank)
  end
  table.sort(homes, function(a, b)
    return #a.cpus > #b.cpus
  end)
  return homes, by_rank
end

---A home's ranks get what the homes inside it leave. If that is too little, all of them share it.
---@param homes jobrun.CoreHome[]
---@param own jobrun.CoreHome
---@return integer[] cpus
---@return integer[] ranks
local function pool_of(homes, own)
  for _, home in ipairs(homes) do
    if home.set[own.cpus[1]] and #home.cpus >= #own.cpus then
      local is_left, all = set_of(home.cpus), { table.unpack(home.ranks) }
      for _, inner in ipairs(homes) do
        if #inner.cpus < #home.cpus and home.set[inner.cpus[1]] then
          table.move(inner.ranks, 1, #inner.ranks, #all + 1, all)
          for _, cpu in ipairs(inner.cpus) do
            is_left[cpu] = nil
          end
        end
      end
      local left = within(home.cpus, is_left)
      if #left < #home.ranks then
        return home.cpus, all
      elseif home == own then
        return left, home.ranks
      end
    end
  end
  error "a home is not among the homes"
end

---@param ranks integer[]
---@param rank integer
---@return integer place From 0.
local function place_among(ranks, rank)
  local place = 0
  for _, other in ipairs(ranks) do
    place = other < rank and place + 1 or place
  end
  return place
end

---@param request jobrun.CoreRequest
---@param rank integer From 0.
---@return integer[] cpus
---@return "far"|"crowded"|nil drawback None of them is near its GPU; or it shares one, though the job has enough.
return function(request, rank)
  local topology, mode, part, is_far = request.topology, request.mode, part_for(request, rank)
  local drawback, near = is_far and "far" or nil, within(request.allowed, set_of(part))
  if mode == "node" then
    return near, drawback
  elseif mode == "socket" then
    local sockets, set = {}, set_of(near)
    for _, socket in ipairs(divided(topology.socket, request.allowed)) do
      sockets[#sockets + 1] = within(socket, set)[1] and socket or nil
    end
    return joined(sockets, 1, #sockets), drawback
  end
  local homes, by_rank = homes_of(request)
  if mode == "core-complex" then
    local caches = divided(topology.cache, near)
    return caches[place_among(by_rank[rank].ranks, rank) % #caches + 1], drawback
  end
  local cpus, ranks = pool_of(homes, by_rank[rank])
  local is_crowded = #cpus < #ranks and #request.allowed >= request.ranks
  return share_of(divided(topology.core, cpus), place_among(ranks, rank), #ranks),
    drawback or is_crowded and "crowded" or nil
end
