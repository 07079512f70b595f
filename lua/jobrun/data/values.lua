-- Plain Lua data as bytes, for the collectives that carry values. Decoding runs no code.
local null = require("jobrun.data.scalar").null

local values = {}

local DEEPEST = 200
local CONSTANTS = { t = true, f = false, z = null }

---@param pieces string[]
---@param value any
---@param depth integer
---@return string? problem
local function encode(pieces, value, depth)
  local kind = math.type(value) or type(value)
  if kind == "integer" or kind == "float" then
    pieces[#pieces + 1] = kind == "integer" and ("<c1i8"):pack("i", value) or ("<c1d"):pack("d", value)
  elseif kind == "string" then
    pieces[#pieces + 1] = ("<c1s8"):pack("s", value)
  elseif kind == "boolean" or kind == "nil" or value == null then
    pieces[#pieces + 1] = value == true and "t" or value == false and "f" or value == null and "z" or "n"
  elseif kind ~= "table" then
    return ("a %s is not plain data%s"):format(
      kind,
      kind == "userdata" and "; tensors have their own collectives" or ""
    )
  elseif depth > DEEPEST then
    return ("the value contains itself, or is nested more than %d levels deep"):format(DEEPEST)
  else
    pieces[#pieces + 1] = "{"
    for key, item in next, value do
      local problem = encode(pieces, key, depth + 1) or encode(pieces, item, depth + 1)
      if problem then
        return problem
      end
    end
    pieces[#pieces + 1] = "n"
  end
end

---@param value any
---@return string? bytes
---@return string? problem
function values.encode(value)
  local pieces = {}
  local problem = encode(pieces, value, 1)
  return not problem and table.concat(pieces) or nil, problem
end

local FORMATS = { i = "<i8", d = "<d", s = "<s8" }

---@param bytes string
---@param at integer
---@return any value
---@return integer after
function values.decode(bytes, at)
  local tag = bytes:sub(at, at)
  if FORMATS[tag] then
    local value, after = FORMATS[tag]:unpack(bytes, at + 1)
    return value, after
  elseif tag ~= "{" then
    return CONSTANTS[tag], at + 1
  end
  local result = {}
  local key, after = values.decode(bytes, at + 1)
  while key ~= nil do
    result[key], after = values.decode(bytes, after)
    key, after = values.decode(bytes, after)
  end
  return result, after
end

return values
