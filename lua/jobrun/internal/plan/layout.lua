-- Who runs which ranks. Each supervisor of a job has an agent, which has an entry here unless it is a spare. The first is
-- the leader's.
local layout = {}

---@class jobrun.LayoutEntry
---@field agent integer
---@field ranks integer
---@field host string
---@field node integer
---@field domain integer The agents of one shared-memory domain share an arena.
---@field local_rank? integer As its launcher gave it.
---@field address? string Absent on the leader's machine, whose address depends on who asks.
---@field ports? integer[] Of its ranks.

---One agent's ranks, and where they stand in the job.
---@class jobrun.Assignment
---@field first integer
---@field count integer
---@field world_size integer
---@field node integer
---@field nodes integer
---@field local_first integer
---@field local_size integer
---@field is_first_on_node boolean
---@field domain integer
---@field domain_size integer In ranks.
---@field domain_agents integer
---@field makes_arena boolean It is its domain's first agent.

---@param entries jobrun.LayoutEntry[]
---@param agent integer
---@return integer? place From 0. Nil for a spare.
function layout.place_of(entries, agent)
  for number, entry in ipairs(entries) do
    if entry.agent == agent then
      return number - 1
    end
  end
end

---@param entries jobrun.LayoutEntry[]
---@param place integer From 0.
---@return jobrun.Assignment
function layout.assignment(entries, place)
  local own = entries[place + 1]
  local result = { count = own.ranks, node = own.node, domain = own.domain }
  result.world_size, result.nodes, result.local_size, result.domain_size, result.domain_agents = 0, 0, 0, 0, 0
  for _, entry in ipairs(entries) do
    if entry == own then
      result.first, result.local_first = result.world_size, own.local_rank or result.local_size
      result.makes_arena, result.is_first_on_node = result.domain_agents == 0, result.local_size == 0
    end
    result.world_size, result.nodes = result.world_size + entry.ranks, math.max(result.nodes, entry.node + 1)
    if entry.node == own.node then
      result.local_size = result.local_size + entry.ranks
    end
    if entry.domain == own.domain then
      result.domain_size, result.domain_agents = result.domain_size + entry.ranks, result.domain_agents + 1
    end
  end
  return result
end

---@param assignment jobrun.Assignment
---@param rank integer One of its ranks.
---@return integer
function layout.local_rank(assignment, rank)
  return rank - assignment.first + assignment.local_first
end

---@param entries jobrun.LayoutEntry[]
---@param leader_address string
---@return jobrun.Peer[] peers Rank r is item r + 1.
function layout.peers(entries, leader_address)
  local peers = {}
  for _, entry in ipairs(entries) do
    for number = 1, entry.ranks do
      local port = entry.ports and entry.ports[number]
      table.insert(peers, { domain = entry.domain, address = entry.address or leader_address, port = port })
    end
  end
  return peers
end

return layout
