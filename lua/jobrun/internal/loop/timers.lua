-- A queue of timers. Those that are due together come out in the order in which they were added.
local timers = {}

---@class jobrun.Timer
---@field package at number
---@field package order integer
---@field package action? fun()
local Timer = {}
Timer.__index = Timer

function Timer:cancel()
  self.action = nil
end

---@class jobrun.Timers
---@field private heap jobrun.Timer[]
---@field private added integer
local Timers = {}
Timers.__index = Timers

---@param a jobrun.Timer
---@param b jobrun.Timer
---@return boolean
local function is_before(a, b)
  if a.at ~= b.at then
    return a.at < b.at
  end
  return a.order < b.order
end

---@param at number
---@param action fun()
---@return jobrun.Timer
function Timers:add(at, action)
  self.added = self.added + 1
  local heap, timer = self.heap, setmetatable({ at = at, order = self.added, action = action }, Timer)
  local index = #heap + 1
  while index > 1 and is_before(timer, heap[index // 2]) do
    heap[index] = heap[index // 2]
    index = index // 2
  end
  heap[index] = timer
  return timer
end

---@private
function Timers:remove_first()
  local heap = self.heap
  local last, index = table.remove(heap), 1
  if #heap == 0 then
    return
  end
  while 2 * index <= #heap do
    local child = 2 * index
    if child < #heap and is_before(heap[child + 1], heap[child]) then
      child = child + 1
    end
    if is_before(last, heap[child]) then
      break
    end
    heap[index], index = heap[child], child
  end
  heap[index] = last
end

---@return number at Infinity if there is no timer.
function Timers:next_at()
  local heap = self.heap
  while heap[1] and not heap[1].action do
    self:remove_first()
  end
  return heap[1] and heap[1].at or math.huge
end

---@param now number
---@return boolean has_run
function Timers:run_due(now)
  local has_run = false
  while self:next_at() <= now do
    local action = assert(self.heap[1].action)
    self:remove_first()
    action()
    has_run = true
  end
  return has_run
end

---@return jobrun.Timers
function timers.new()
  return setmetatable({ heap = {}, added = 0 }, Timers)
end

return timers
