-- Which agents belong to the job, and how its ranks are laid out on them.
local text = require "jobrun.internal.base.text"

local membership = {}

---An agent's hello, and what the leader has seen of its connection.
---@class jobrun.Member
---@field hello jobrun.Hello
---@field address? string Where it connected from, unless that is the leader's machine.
---@field leader_address? string What it connected to, over TCP.

---@class jobrun.JobShape
---@field size integer How many agents it has.
---@field is_attached boolean Another launcher has started them, and may start one again.
---@field where string The rendezvous, for messages.
---@field max_ranks integer In one shared-memory domain.
---@field max_world_size integer

---What the agents' places come to, for one attempt.
---@class jobrun.Arrangement
---@field layout jobrun.LayoutEntry[]
---@field world_size integer
---@field nodes integer
---@field leader_address string
---@field uses_mpi boolean
---@field changes integer The membership's, when it was made.

---@class jobrun.Membership
---@field count integer
---@field changes integer How often an agent has come or gone.
---@field private shape jobrun.JobShape
---@field private noun "node"|"rank"
---@field private members table<integer, jobrun.Member>
---@field private first_free integer No index below it is free.
local Membership = {}
Membership.__index = Membership

---@return boolean
function Membership:is_complete()
  return self.count == self.shape.size
end

---@param member jobrun.Member
---@param expects_returns boolean An agent that comes back may be here before its old link is known to be dead.
---@return integer? index
---@return jobrun.Refusal? refusal
function Membership:admit(member, expects_returns)
  local wanted, size = member.hello.index, self.shape.size
  if wanted < -1 or wanted >= size then
    return nil, { kind = "index", reason = ("it has no %s %d"):format(self.noun, wanted), is_final = true }
  elseif wanted == -1 and self:is_complete() then
    return nil, { kind = "full", reason = "it has all its nodes", is_final = not expects_returns }
  elseif self.members[wanted] then
    local reason = "it has a %s %d already, on %s: a duplicate; give each node its own --node-rank"
    reason = reason:format(self.noun, wanted, self.members[wanted].hello.host)
    return nil, { kind = "duplicate", reason = reason, is_final = wanted == 0 or not expects_returns }
  end
  while self.members[self.first_free] do
    self.first_free = self.first_free + 1
  end
  local index = wanted == -1 and self.first_free or wanted
  self.members[index], self.count = member, self.count + 1
  self.changes = self.changes + 1
  return index
end

---@param index integer
function Membership:remove(index)
  if self.members[index] then
    self.members[index], self.count = nil, self.count - 1
    self.changes = self.changes + 1
    self.first_free = math.min(self.first_free, index)
  end
end

---@return string
function Membership:absentees()
  local missing = {}
  for index = 1, self.shape.size - 1 do
    if not self.members[index] then
      table.insert(missing, index)
    end
  end
  local noun = #missing > 1 and self.noun .. "s" or self.noun
  return ("%s %s of %d at %s"):format(noun, text.series(missing), self.shape.size, self.shape.where)
end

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

---@private
---@param own_ranks integer
---@return jobrun.LayoutEntry[]
function Membership:lay_out(own_ranks)
  local is_one_rank = false
  for _, member in pairs(self.members) do
    is_one_rank = is_one_rank or member.hello.is_one_rank
  end
  local entries, node_of, domain_of = {}, numbering(), numbering()
  for index = 0, self.shape.size - 1 do
    local member = self.members[index]
    local hello = member.hello
    local node = node_of(self.shape.is_attached and hello.node or tostring(index))
    local entry = { ranks = hello.ranks, host = hello.host, node = node, address = member.address, ports = hello.ports }
    entry.domain = domain_of(node .. " " .. hello.machine)
    if is_one_rank then
      entry.ranks, entry.local_rank = 1, hello.local_rank
    elseif index == 0 then
      entry.ranks = own_ranks
    end
    entries[index + 1] = entry
  end
  return entries
end

---@private
---@return string address As another machine reaches the leader, if one does.
function Membership:leader_address()
  local found = "127.0.0.1"
  for index = 1, self.shape.size - 1 do
    local member = self.members[index]
    if member.address or index == 1 then
      found = member.leader_address or found
    end
  end
  return found
end

---All must be there.
---@param policy jobrun.Policy
---@return jobrun.Arrangement? arrangement
---@return string? problem
function Membership:arrange(policy)
  local shape, entries = self.shape, self:lay_out(policy.ranks)
  local world_size, nodes, domain_sizes, has_mpi = 0, 0, {}, true
  for index, entry in ipairs(entries) do
    world_size, nodes = world_size + entry.ranks, math.max(nodes, entry.node + 1)
    domain_sizes[entry.domain] = (domain_sizes[entry.domain] or 0) + entry.ranks
    has_mpi = has_mpi and self.members[index - 1].hello.has_mpi
    if self.members[index - 1].hello.problem then
      return nil, text.excerpt(self.members[index - 1].hello.problem, 1000)
    elseif domain_sizes[entry.domain] > shape.max_ranks or world_size >= shape.max_world_size then
      return nil, ("the limit is %d ranks on a node, and %d in all"):format(shape.max_ranks, shape.max_world_size - 1)
    end
  end
  local arrangement = { layout = entries, world_size = world_size, nodes = nodes, uses_mpi = false }
  arrangement.leader_address, arrangement.changes = self:leader_address(), self.changes
  -- The plan has checked the rest for a job of one agent.
  if shape.size == 1 then
    return arrangement
  end
  local launch, told = policy.launch, policy.told_world_size
  arrangement.uses_mpi = has_mpi and world_size == shape.size and (launch.backend == "mpi" or nodes > 1)
  if policy.has_collectives and launch.backend == "mpi" and not arrangement.uses_mpi then
    return nil, "the mpi back end needs one task for each rank, and its module on every node; use --backend builtin"
  elseif told and told ~= world_size then
    local problem = "${run:world_size} gave %d, and the nodes have %d ranks; start as many on each"
    return nil, problem:format(told, world_size)
  elseif launch.stdin >= world_size then
    return nil, ("launch.stdin is %d, and there are %d ranks"):format(launch.stdin, world_size)
  elseif policy.has_collectives and domain_sizes[1] and #entries[1].ports == 0 then
    return nil, "the launcher puts the ranks on one node, but they can't share memory; give --rendezvous"
  end
  return arrangement
end

---@param shape jobrun.JobShape
---@param own jobrun.Hello The leader's.
---@return jobrun.Membership
function membership.new(shape, own)
  local self = { shape = shape, members = { [0] = { hello = own } }, count = 1, changes = 0, first_free = 1 }
  self.noun = own.is_one_rank and "rank" or "node"
  return setmetatable(self, Membership)
end

return membership
