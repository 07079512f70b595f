-- Brings one text from every rank together, for programs, which have no collectives of jobrun's.
local gather = {}

local MOST_BYTES_TO_ALL = 64 * 1024 * 1024

---@class jobrun.Gather
---@field private world_size integer
---@field private texts string[] Rank r's is item r + 1.
---@field private count integer
---@field private bytes integer
local Gather = {}
Gather.__index = Gather

---@param message {rank: integer, text: string, to_all: boolean}
---@param departed? integer A rank that has exited.
---@return table[] orders
function Gather:take(message, departed)
  if not self.texts[message.rank + 1] then
    self.texts[message.rank + 1], self.count, self.bytes = message.text, self.count + 1, self.bytes + #message.text
  end
  if departed then
    return self:abandon(departed)
  elseif self.count < self.world_size then
    return {}
  end
  local texts, bytes = self.texts, self.bytes
  self.texts, self.count, self.bytes = {}, 0, 0
  if not message.to_all then
    return { { kind = "collected", texts = texts, only_main = true }, { kind = "gathered" } }
  elseif bytes > MOST_BYTES_TO_ALL then
    return { { kind = "gathered", problem = ("the limit is %d MiB for all ranks"):format(MOST_BYTES_TO_ALL >> 20) } }
  end
  return { { kind = "gathered", texts = texts } }
end

---@param departed integer A rank that has exited.
---@return table[] orders
function Gather:abandon(departed)
  if self.count == 0 then
    return {}
  end
  self.texts, self.count, self.bytes = {}, 0, 0
  return { { kind = "gathered", problem = ("rank %d has exited, and every rank must make this call"):format(departed) } }
end

---@param world_size integer
---@return jobrun.Gather
function gather.new(world_size)
  return setmetatable({ world_size = world_size, texts = {}, count = 0, bytes = 0 }, Gather)
end

return gather
