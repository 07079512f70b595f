-- Scalars as the records of a TensorBoard event file: protocol buffers, each between two checksums.
local tensorboard = {}

local CRC_TABLE = setmetatable({}, {
  __index = function(known, byte)
    local crc = byte
    for _ = 1, 8 do
      crc = crc >> 1 ~ (crc & 1) * 0x82F63B78
    end
    known[byte] = crc
    return crc
  end,
})

---CRC-32C, masked.
---@param bytes string
---@return string
local function checksum(bytes)
  local crc = 0xFFFFFFFF
  for index = 1, #bytes do
    crc = CRC_TABLE[(crc ~ bytes:byte(index)) & 0xFF] ~ crc >> 8
  end
  crc = crc ~ 0xFFFFFFFF
  return ("<I4"):pack((crc >> 15 | crc << 17) + 0xA282EAD8 & 0xFFFFFFFF)
end

---@param number integer
---@return string
local function varint(number)
  if number >> 7 == 0 then
    return string.char(number)
  end
  return string.char(number & 0x7F | 0x80) .. varint(number >> 7)
end

---@param field integer
---@param bytes string
---@return string
local function nested(field, bytes)
  return string.char(field << 3 | 2) .. varint(#bytes) .. bytes
end

---@param time number
---@param fields string
---@return string
local function record(time, fields)
  local event = ("<Bd"):pack(1 << 3 | 1, time) .. fields
  local length = ("<I8"):pack(#event)
  return length .. checksum(length) .. event .. checksum(event)
end

---@param time number
---@return string
function tensorboard.first_record(time)
  return record(time, nested(3, "brain.Event:2"))
end

---@param time number
---@param step integer
---@param metrics table<string, any> What is no number is left out.
---@return string
function tensorboard.scalars(time, step, metrics)
  local values = {}
  for name, value in pairs(metrics) do
    local is_scalar = type(value) == "number" and name ~= "step" and utf8.len(name)
    if is_scalar then
      values[#values + 1] = nested(1, nested(1, name) .. ("<Bf"):pack(2 << 3 | 5, value))
    end
  end
  table.sort(values)
  return record(time, string.char(2 << 3) .. varint(step) .. nested(5, table.concat(values)))
end

return tensorboard
