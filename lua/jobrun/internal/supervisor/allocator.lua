-- Decides which of a sweep's waiting runs starts next, and on which GPUs or cores. It does no I/O.
local allocator = {}

---@class jobrun.Demand
---@field pool string
---@field count integer How many of that pool's units it must have to itself; no more than there are.

---@class jobrun.Grant
---@field index integer Of its demand.
---@field pool string
---@field units any[]
---@field package places integer[]

---The runs that wait for the same, so that a step costs as much with thousands as with a few.
---@class jobrun.Line: jobrun.Demand
---@field indices integer[]
---@field next integer

---@class jobrun.Allocator
---@field running integer
---@field waiting integer
---@field private limit number
---@field private pools table<string, {units: any[], is_taken: table<integer, true>, free: integer}>
---@field private lines jobrun.Line[]
local Allocator = {}
Allocator.__index = Allocator

---@private
---@return jobrun.Line?
function Allocator:first_that_fits()
  local first
  for _, line in ipairs(self.lines) do
    local index = line.indices[line.next]
    if index and line.count <= self.pools[line.pool].free and (not first or index < first.indices[first.next]) then
      first = line
    end
  end
  return first
end

---A run that fits goes before an earlier one that doesn't, so that nothing idles.
---@return jobrun.Grant? grant Nil if none can start now.
function Allocator:take()
  local line = self.running < self.limit and self:first_that_fits()
  if not line then
    return nil
  end
  local pool = self.pools[line.pool]
  local grant = { index = line.indices[line.next], pool = line.pool, units = {}, places = {} }
  for place, unit in ipairs(pool.units) do
    if #grant.units < line.count and not pool.is_taken[place] then
      pool.is_taken[place] = true
      table.insert(grant.units, unit)
      table.insert(grant.places, place)
    end
  end
  line.next, pool.free = line.next + 1, pool.free - line.count
  self.running, self.waiting = self.running + 1, self.waiting - 1
  return grant
end

---@param grant jobrun.Grant
---@param stays_taken? boolean A process that could not be ended still has its units.
function Allocator:give_back(grant, stays_taken)
  self.running = self.running - 1
  if stays_taken then
    return
  end
  local pool = self.pools[grant.pool]
  for _, place in ipairs(grant.places) do
    pool.is_taken[place] = nil
  end
  pool.free = pool.free + #grant.places
end

---@param pools table<string, any[]>
---@param demands jobrun.Demand[] In the order of the queue.
---@param limit number The most runs at once.
---@return jobrun.Allocator
function allocator.new(pools, demands, limit)
  local self = { pools = {}, lines = {}, limit = limit, running = 0, waiting = #demands }
  for name, units in pairs(pools) do
    self.pools[name] = { units = units, is_taken = {}, free = #units }
  end
  local by_demand = {}
  for index, demand in ipairs(demands) do
    local key = demand.pool .. " " .. demand.count
    if not by_demand[key] then
      by_demand[key] = { pool = demand.pool, count = demand.count, indices = {}, next = 1 }
      table.insert(self.lines, by_demand[key])
    end
    table.insert(by_demand[key].indices, index)
  end
  return setmetatable(self, Allocator)
end

return allocator
