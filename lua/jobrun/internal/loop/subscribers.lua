-- Hands each event to those who have asked for its kind, in the order in which they asked.
local subscribers = {}

---@class jobrun.Subscription
---@field package action? fun(event: table)
local Subscription = {}
Subscription.__index = Subscription

function Subscription:cancel()
  self.action = nil
end
Subscription.__close = Subscription.cancel

---@class jobrun.Subscribers
---@field private by_kind table<string, jobrun.Subscription[]>
local Subscribers = {}
Subscribers.__index = Subscribers

---@param kind string
---@param action fun(event: table)
---@return jobrun.Subscription
function Subscribers:add(kind, action)
  -- A new list, since the old one may be in the middle of `publish`.
  local list = {}
  for _, earlier in ipairs(self.by_kind[kind] or {}) do
    if earlier.action then
      table.insert(list, earlier)
    end
  end
  table.insert(list, setmetatable({ action = action }, Subscription))
  self.by_kind[kind] = list
  return list[#list]
end

---@param event {kind: string}
function Subscribers:publish(event)
  for _, subscription in ipairs(self.by_kind[event.kind] or {}) do
    if subscription.action then
      subscription.action(event)
    end
  end
end

---@return jobrun.Subscribers
function subscribers.new()
  return setmetatable({ by_kind = {} }, Subscribers)
end

return subscribers
