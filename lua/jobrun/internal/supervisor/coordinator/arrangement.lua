-- How an attempt's ranks are laid out on the agents.
local text = require "jobrun.internal.base.text"

---@class jobrun.Arrangement
---@field layout jobrun.LayoutEntry[]
---@field places table<integer, integer> By agent: its place in the layout, from 0. A spare has none.
---@field world_size integer
---@field nodes integer
---@field leader_address string
---@field uses_mpi boolean
---@field changes integer The membership's, when it was made.

---@return fun(key: string): integer number_of From 0, in the order in which keys first come.
local function numbering()
  local numbers, count = {}, 0
  return function(key)
    if not numbers[key] then
      numbers[key], count = count, count + 1
    end
    return numbers[key]
  end
end

---@param indices integer[]
---@param members jobrun.Member[]
---@param is_attached boolean
---@param own_ranks integer
---@return jobrun.LayoutEntry[]
local function lay_out(indices, members, is_attached, own_ranks)
  local is_one_rank = false
  for _, member in ipairs(members) do
    is_one_rank = is_one_rank or member.hello.is_one_rank
  end
  local entries, node_of, domain_of = {}, numbering(), numbering()
  for place, member in ipairs(members) do
    local hello, index = member.hello, indices[place]
    local node = node_of(is_attached and hello.node or tostring(index))
    local entry = { agent = index, ranks = hello.ranks, host = hello.host, node = node }
    entry.address, entry.ports, entry.domain = member.address, hello.ports, domain_of(node .. " " .. hello.machine)
    if is_one_rank then
      entry.ranks, entry.local_rank = 1, hello.local_rank
    elseif index == 0 then
      entry.ranks = own_ranks
    end
    entries[place] = entry
  end
  return entries
end

---@param members jobrun.Member[]
---@return string address As another machine reaches the leader, if one does.
local function leader_address(members)
  local found = "127.0.0.1"
  for place = 2, #members do
    if members[place].address or place == 2 then
      found = members[place].leader_address or found
    end
  end
  return found
end

---Enough agents must be there.
---@param membership jobrun.Membership
---@param shape jobrun.JobShape
---@param policy jobrun.Policy
---@return jobrun.Arrangement? arrangement
---@return string? problem
return function(membership, shape, policy)
  local indices, members = membership:line_up()
  local entries, places = lay_out(indices, members, shape.is_attached, policy.ranks), {}
  local world_size, nodes, domain_sizes, has_mpi = 0, 0, {}, true
  for place, entry in ipairs(entries) do
    local hello = members[place].hello
    world_size, nodes = world_size + entry.ranks, math.max(nodes, entry.node + 1)
    domain_sizes[entry.domain] = (domain_sizes[entry.domain] or 0) + entry.ranks
    places[entry.agent], has_mpi = place - 1, has_mpi and hello.has_mpi
    if hello.problem then
      return nil, text.excerpt(hello.problem, 1000)
    elseif domain_sizes[entry.domain] > shape.max_ranks or world_size >= shape.max_world_size then
      return nil, ("the limit is %d ranks on a node, and %d in all"):format(shape.max_ranks, shape.max_world_size - 1)
    end
  end
  local arrangement = { layout = entries, places = places, world_size = world_size, nodes = nodes, uses_mpi = false }
  arrangement.leader_address, arrangement.changes = leader_address(members), membership.changes
  -- The plan has checked the rest for a job of one agent.
  if shape.size == 1 then
    return arrangement
  end
  local launch, told = policy.launch, policy.told_world_size
  arrangement.uses_mpi = has_mpi and world_size == shape.size and (launch.backend == "mpi" or nodes > 1)
  if policy.has_collectives and launch.backend == "mpi" and not arrangement.uses_mpi then
    return nil, "the mpi back end needs one task for each rank, and its module on every node; use --backend builtin"
  elseif told and told ~= world_size and not shape.least then
    local problem = "${run:world_size} gave %d, and the nodes have %d ranks; start as many on each"
    return nil, problem:format(told, world_size)
  elseif launch.stdin >= world_size and not shape.least then
    return nil, ("launch.stdin is %d, and there are %d ranks"):format(launch.stdin, world_size)
  elseif policy.has_collectives and domain_sizes[1] and #entries[1].ports == 0 then
    return nil, "the launcher puts the ranks on one node, but they can't share memory; give --rendezvous"
  end
  return arrangement
end
