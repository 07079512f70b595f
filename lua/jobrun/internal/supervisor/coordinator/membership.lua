-- Which agents belong to the job, and which of them run its ranks.
local text = require "jobrun.internal.base.text"

local membership = {}

---An agent's hello, and what the leader has seen of its connection.
---@class jobrun.Member
---@field hello jobrun.Hello
---@field address? string Where it connected from, unless that is the leader's machine.
---@field leader_address? string What it connected to, over TCP.

---@class jobrun.JobShape
---@field size integer How many agents it has; if it is elastic, how many run ranks at most.
---@field least? integer How many must. Only an elastic job has this.
---@field started? integer How many were started together, where that is known of an elastic job.
---@field is_attached boolean Another launcher has started them, and may start one again.
---@field where string The rendezvous, for messages.
---@field cause? string As in jobrun.Rendezvous.
---@field max_ranks integer In one shared-memory domain.
---@field max_world_size integer

---@class jobrun.Membership
---@field count integer
---@field changes integer How often an agent has come or gone.
---@field private shape jobrun.JobShape
---@field private noun "node"|"rank"
---@field private members table<integer, jobrun.Member>
---@field private retired table<integer, true> Those that are on their way out.
---@field private available integer The others.
---@field private last_lineup integer[]
---@field private first_free integer No index below it is free.
local Membership = {}
Membership.__index = Membership

---@return boolean is_complete No further agent is worth waiting for.
function Membership:is_complete()
  return self.available >= (self.shape.started or self.shape.size)
end

---@param without? integer So many fewer.
---@return boolean
function Membership:has_enough(without)
  return self.available - (without or 0) >= (self.shape.least or self.shape.size)
end

---@return integer count How many would run ranks in an attempt that began now.
function Membership:usable()
  return math.min(self.available, self.shape.size)
end

---@param index integer
---@return boolean
function Membership:is_available(index)
  return self.members[index] ~= nil and not self.retired[index]
end

---@param index integer
---@return boolean
function Membership:is_retired(index)
  return self.retired[index] == true
end

---@param index integer
---@return string
function Membership:host(index)
  return self.members[index].hello.host
end

---@private
---@param hello jobrun.Hello
---@param expects_returns boolean
---@return jobrun.Refusal?
function Membership:objection(hello, expects_returns)
  local wanted, is_elastic = hello.index, self.shape.least ~= nil
  local places, holder = is_elastic and self.shape.max_world_size or self.shape.size, self.members[wanted]
  if wanted < -1 or wanted >= places then
    return { kind = "index", reason = ("it has no %s %d"):format(self.noun, wanted), is_final = true }
  elseif wanted == -1 and self.count == places then
    return { kind = "full", reason = "it has all its nodes", is_final = not expects_returns }
  elseif holder and not (is_elastic and wanted > 0 and holder.hello.index == -1) then
    local reason = "it has a %s %d already, on %s: a duplicate; give each node its own --node-rank"
    reason = reason:format(self.noun, wanted, holder.hello.host)
    return { kind = "duplicate", reason = reason, is_final = wanted == 0 or not expects_returns }
  elseif is_elastic and hello.problem then
    return { kind = "ranks", reason = text.excerpt(hello.problem, 400), is_final = true }
  end
end

---@param member jobrun.Member
---@param expects_returns boolean An agent that comes back may be here before its old link is known to be dead.
---@return integer? index
---@return jobrun.Refusal? refusal
function Membership:admit(member, expects_returns)
  local index, refusal = member.hello.index, self:objection(member.hello, expects_returns)
  if refusal then
    return nil, refusal
  end
  while self.members[self.first_free] do
    self.first_free = self.first_free + 1
  end
  if index == -1 or self.members[index] then
    index = self.first_free
  end
  self.members[index], self.count = member, self.count + 1
  self.available, self.changes = self.available + 1, self.changes + 1
  return index
end

---It gets no further ranks. Its index stays taken until it is removed.
---@param index integer
function Membership:retire(index)
  if self:is_available(index) then
    self.retired[index] = true
    self.available, self.changes = self.available - 1, self.changes + 1
  end
end

---@param index integer
function Membership:remove(index)
  if self.members[index] then
    self:retire(index)
    self.members[index], self.retired[index], self.count = nil, nil, self.count - 1
    self.first_free = math.min(self.first_free, index)
  end
end

---@return string
function Membership:absentees()
  local shape, missing = self.shape, {}
  if shape.least then
    local more = text.count(shape.least - self.available, "more node")
    return ("%s, to have %d, at %s"):format(more, shape.least, shape.where)
  end
  for index = 1, shape.size - 1 do
    if not self.members[index] then
      table.insert(missing, index)
    end
  end
  local noun = #missing > 1 and self.noun .. "s" or self.noun
  return ("%s %s of %d at %s"):format(noun, text.series(missing), shape.size, shape.where)
end

---@private
---@return integer[] indices Of those that the last lineup lacks, the lowest last.
function Membership:spares()
  local is_placed, spares = {}, {}
  for _, index in ipairs(self.last_lineup) do
    is_placed[index] = true
  end
  for index in pairs(self.members) do
    if self:is_available(index) and not is_placed[index] then
      table.insert(spares, index)
    end
  end
  table.sort(spares, function(a, b)
    return a > b
  end)
  return spares
end

---Survivors keep their order, a spare takes the place of one that is gone, and the rest go to the end.
---@return integer[] indices Of the agents that are to run ranks, in the order of those.
---@return jobrun.Member[] members The same.
function Membership:line_up()
  local spares, indices, members = self:spares(), {}, {}
  for _, index in ipairs(self.last_lineup) do
    if self:is_available(index) then
      table.insert(indices, index)
    elseif spares[1] then
      table.insert(indices, table.remove(spares))
    end
  end
  while spares[1] and #indices < self.shape.size do
    table.insert(indices, table.remove(spares))
  end
  for place, index in ipairs(indices) do
    members[place] = self.members[index]
  end
  return indices, members
end

---@param layout jobrun.LayoutEntry[] Of an attempt that starts.
function Membership:keep_order(layout)
  self.last_lineup = {}
  for place, entry in ipairs(layout) do
    self.last_lineup[place] = entry.agent
  end
end

---@param shape jobrun.JobShape
---@param own jobrun.Hello The leader's.
---@return jobrun.Membership
function membership.new(shape, own)
  local self = { shape = shape, members = { [0] = { hello = own } }, retired = {}, last_lineup = {} }
  self.count, self.available, self.changes, self.first_free = 1, 1, 0, 1
  self.noun = own.is_one_rank and "rank" or "node"
  return setmetatable(self, Membership)
end

return membership
