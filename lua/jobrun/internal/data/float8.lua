-- Widens the 8-bit floats of other programs' files to bfloat16, which holds each of their values exactly.
local tensor = require "jobrun.tensor"

local float8 = {}

local NAN = 0 / 0
-- The indices take eight times the bytes that they stand for, so they are made in pieces.
local PIECE = 1 << 20

---@param byte integer
---@param fraction_bits integer
---@param bias integer
---@return number
local function finite(byte, fraction_bits, bias)
  local one = 1 << fraction_bits
  local exponent, fraction = (byte & 0x7F) >> fraction_bits, byte % one
  local significand = exponent > 0 and one + fraction or fraction
  local magnitude = significand * 2.0 ^ (math.max(exponent, 1) - bias - fraction_bits)
  return byte >= 0x80 and -magnitude or magnitude
end

---A byte's value, by PyTorch's name for the dtype.
---@type table<string, fun(byte: integer): number>
float8.KINDS = {
  float8_e4m3fn = function(byte)
    return byte & 0x7F == 0x7F and NAN or finite(byte, 3, 7)
  end,
  float8_e5m2 = function(byte)
    if byte & 0x7F == 0x7C then
      return finite(byte, 2, 15) * math.huge
    end
    return byte & 0x7F > 0x7C and NAN or finite(byte, 2, 15)
  end,
  float8_e4m3fnuz = function(byte)
    return byte == 0x80 and NAN or finite(byte, 3, 8)
  end,
  float8_e5m2fnuz = function(byte)
    return byte == 0x80 and NAN or finite(byte, 2, 16)
  end,
  float8_e8m0fnu = function(byte)
    return byte == 0xFF and NAN or 2.0 ^ (byte - 127)
  end,
}

---The tensors that were float8 in their files.
---@type table<jobrun.Tensor, boolean>
float8.is_widened = setmetatable({}, { __mode = "k" })

---@param bytes jobrun.Tensor uint8
---@param kind string
---@return jobrun.Tensor
function float8.widen(bytes, kind)
  local values = {}
  for byte = 0, 255 do
    values[byte + 1] = float8.KINDS[kind](byte)
  end
  local by_byte, count = tensor.from(values, "bfloat16"), bytes:numel()
  local flat, wide = bytes:view { count }, tensor.zeros({ count }, "bfloat16")
  for first = 1, count, PIECE do
    local length = math.min(PIECE, count - first + 1)
    by_byte:gather_rows(flat:rows(first, length):to "int64", wide:rows(first, length))
  end
  wide = wide:view(bytes:shape())
  float8.is_widened[wide] = true
  return wide
end

return float8
