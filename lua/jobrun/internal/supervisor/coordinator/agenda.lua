-- What the parts of the coordinator share in one step: its time, the orders given so far, and what is due later.
local timers = require "jobrun.internal.loop.timers"

local agenda = {}

---@class jobrun.Agenda
---@field now number
---@field private orders table[]
---@field private timers jobrun.Timers
local Agenda = {}
Agenda.__index = Agenda

---@param order table
function Agenda:order(order)
  table.insert(self.orders, order)
end

---@param seconds number
---@param action fun()
---@return jobrun.Timer
function Agenda:after(seconds, action)
  return self.timers:add(self.now + seconds, action)
end

---Does what has become due.
---@param now number
function Agenda:advance(now)
  self.now = math.max(self.now, now)
  self.timers:run_due(self.now)
end

---@return number
function Agenda:deadline()
  return self.timers:next_at()
end

---@return table[] orders Since the last call.
function Agenda:take_orders()
  local orders = self.orders
  self.orders = {}
  return orders
end

---@return jobrun.Agenda
function agenda.new()
  return setmetatable({ now = -math.huge, orders = {}, timers = timers.new() }, Agenda)
end

return agenda
