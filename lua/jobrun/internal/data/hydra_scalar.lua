-- What unquoted text means in the YAML that Hydra reads: version 1.1, with 1e-3 as a float and dates as text.
local scalar = require "jobrun.internal.data.scalar"

local hydra_scalar = {}

---@param digits string Such as "1:30" or "1:30.5".
---@return number|false|nil value False if it is too large.
local function in_base_60(digits)
  local first, rest, fraction = digits:match("^([%d_]+)(:[%d:]+)(%.?[%d_]*)$")
  if not first or rest:gsub(":[0-5]?%d", "") ~= "" or not first:find(fraction == "" and "^[1-9]" or "^%d") then
    return nil
  elseif fraction ~= "" and not fraction:find("^%.") then
    return nil
  end
  local places = { (first:gsub("_", "")) }
  for place in rest:gmatch("%d+") do
    table.insert(places, place)
  end
  places[#places] = places[#places] .. fraction:gsub("_", "")
  local value, base = 0.0, 1.0
  for index = #places, 1, -1 do
    value, base = value + tonumber(places[index]) * base, base * 60
  end
  if fraction ~= "" then
    return value
  end
  return value < 2 ^ 53 and math.tointeger(value)
end

---@param sign string
---@param digits string
---@return boolean
local function is_float(sign, digits)
  local mantissa, exponent = digits:match("^([%d_.]+)(.*)$")
  if not mantissa or exponent ~= "" and not exponent:find("^[eE][-+]?%d+$") then
    return false
  elseif mantissa:find("^%.%d[%d_]*$") then
    return sign == "" and not exponent:find("^.%d")
  end
  local whole, point = mantissa:match("^(%d[%d_]*)(%.?)[%d_]*$")
  if not whole or point == "" and exponent == "" then
    return false
  end
  local is_grouped_well = not (whole:find("__") or whole:find("_$"))
  return is_grouped_well or point ~= "" and not exponent:find("^.%d")
end

---@param text string
---@return any value Nil for an integer that is too large.
function hydra_scalar.parse(text)
  local sign, digits = text:match("^([-+]?)([%d.].*)$")
  if not digits or digits:find("^%.%a") then
    return scalar.parse(text)
  elseif digits:find("^0[0-7_]+$") then
    return scalar.integer(("%s0o0%s"):format(sign, digits))
  elseif
    digits == "0"
    or digits:find("^[1-9][%d_]*$")
    or digits:find("^0x_*%x[%x_]*$")
    or digits:find("^0b_*[01][01_]*$")
  then
    return scalar.integer(text)
  elseif is_float(sign, digits) then
    return tonumber((text:gsub("_", "")))
  end
  local value = in_base_60(digits)
  if value == nil then
    return text
  elseif value and sign == "-" then
    return -value
  end
  return value or nil
end

return hydra_scalar
