-- Who runs which ranks. Each supervisor of a job is a member; member 0 leads it.
local roster = {}

---@class jobrun.RosterEntry
---@field ranks integer
---@field host string
---@field node integer
---@field domain integer Members of one domain share their memory.
---@field local_rank? integer As its launcher gave it.
---@field address? string Absent on the leader's machine, whose address depends on who asks.
---@field ports? integer[] Of its ranks.

---@class jobrun.Placement Where one member's ranks are.
---@field first integer
---@field count integer
---@field world_size integer
---@field node integer
---@field nodes integer
---@field local_first integer
---@field local_size integer
---@field domain_size integer
---@field makes_domain boolean It is the domain's first member.

---@param entries jobrun.RosterEntry[]
---@param index integer From 0.
---@return jobrun.Placement
function roster.place(entries, index)
  local own = entries[index + 1]
  local place = { count = own.ranks, node = own.node, world_size = 0, nodes = 0, local_size = 0, domain_size = 0 }
  for _, entry in ipairs(entries) do
    if entry == own then
      place.first, place.local_first = place.world_size, own.local_rank or place.local_size
      place.makes_domain = place.domain_size == 0
    end
    place.world_size, place.nodes = place.world_size + entry.ranks, math.max(place.nodes, entry.node + 1)
    place.local_size = place.local_size + (entry.node == own.node and entry.ranks or 0)
    place.domain_size = place.domain_size + (entry.domain == own.domain and entry.ranks or 0)
  end
  return place
end

---@param entries jobrun.RosterEntry[]
---@param leader_address string
---@return jobrun.Peer[] peers Rank r is item r + 1.
function roster.peers(entries, leader_address)
  local peers = {}
  for index, entry in ipairs(entries) do
    for number = 1, entry.ranks do
      peers[#peers + 1] = {
        member = index - 1,
        host = entry.host,
        domain = entry.domain,
        address = entry.address or leader_address,
        port = entry.ports and entry.ports[number],
      }
    end
  end
  return peers
end

return roster
