-- A checkpoint file that is being read. Every access is checked against its size.
local float8 = require "jobrun.internal.data.float8"
local raw = require "jobrun.internal.c.raw"
local user_error = require "jobrun.internal.base.user_error"

local MOST_DIMS = 8
-- Views with a stride of 0 could make a tiny file fill the memory.
local COPIES_PER_BYTE, FREE_COPY_BYTES = 4, 256 << 20

---@class jobrun.CheckpointSource
---@field size integer
---@field private bytes jobrun.Tensor
---@field private budget integer
local Source = {}
Source.__index = Source

---@param offset integer From 0.
---@param length integer
function Source:check(offset, length)
  if offset < 0 or length < 0 or length > self.size - offset then
    user_error.raise("it is cut short or damaged: it has %d bytes, and points past them", self.size)
  end
end

---@param offset integer
---@param length integer
---@return string
function Source:text(offset, length)
  self:check(offset, length)
  return self.bytes:rows(offset + 1, length):tobytes()
end

---@param offset integer
---@param format string Of string.unpack.
---@return any ...
function Source:unpack(offset, format)
  return format:unpack(self:text(offset, format:packsize()))
end

---@private
---@param bytes integer That are about to be made.
function Source:spend(bytes)
  self.budget = self.budget - bytes
  if self.budget < 0 then
    user_error.raise "its tensors expand to far more than the file holds"
  end
end

---@param sizes any
---@return boolean
local function are_sizes(sizes)
  if type(sizes) ~= "table" then
    return false
  end
  for _, size in ipairs(sizes) do
    if math.type(size) ~= "integer" or size < 0 then
      return false
    end
  end
  return #sizes > 0 or next(sizes) == nil
end

---@param place {offset: integer, length: integer} The bytes that it may lie in.
---@param dtype string One of jobrun's, or a kind of float8.
---@param shape any
---@param strides? any Default: row-major.
---@return jobrun.Tensor|table tensor Or a placeholder.
function Source:tensor(place, dtype, shape, strides)
  if not are_sizes(shape) or strides and not (are_sizes(strides) and #strides == #shape) then
    user_error.raise "it is damaged: a tensor's shape is no list of sizes"
  elseif #shape > MOST_DIMS then
    return { __class__ = ("a tensor of %d dimensions"):format(#shape) }
  end
  if float8.KINDS[dtype] then
    local bytes = self:tensor(place, "uint8", shape, strides)
    self:spend(2 * bytes:numel())
    return float8.widen(bytes, dtype)
  end
  local dense = {}
  for dim = #shape, 1, -1 do
    dense[dim] = dim == #shape and 1 or dense[dim + 1] * shape[dim + 1]
  end
  local tensor, result =
    raw.extract(self.bytes, place.offset, place.length, dtype, shape, strides or dense, self.budget)
  if not tensor then
    -- Not called damage, since the cause may be a lack of memory.
    user_error.raise("%s", result)
  end
  self.budget = result --[[@as integer]]
  return assert(tensor)
end

---@param bytes jobrun.Tensor
---@return jobrun.CheckpointSource
return function(bytes)
  local size = bytes:numel()
  return setmetatable({ bytes = bytes, size = size, budget = COPIES_PER_BYTE * size + FREE_COPY_BYTES }, Source)
end
