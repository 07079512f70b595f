-- Plain Lua data as bytes, for the collectives that carry values. Decoding runs no code.
local null = require("jobrun.internal.data.scalar").null

local values = {}

local DEEPEST = 200
local MOST_REPEATED_ITEMS = 100000000
local CONSTANTS = { t = true, f = false, z = null }

---@param pieces string[]
---@param value any
---@param depth integer
---@return string? problem
local function encode(pieces, value, depth)
  local kind = math.type(value) or type(value)
  if kind == "integer" then
    pieces[#pieces + 1] = ("<c1i8"):pack("i", value)
  elseif kind == "float" then
    pieces[#pieces + 1] = ("<c1d"):pack("d", value)
  elseif kind == "string" then
    pieces[#pieces + 1] = ("<c1s8"):pack("s", value)
  elseif kind == "boolean" then
    pieces[#pieces + 1] = value and "t" or "f"
  elseif kind == "nil" then
    pieces[#pieces + 1] = "n"
  elseif value == null then
    pieces[#pieces + 1] = "z"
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

---A table that occurs twice is sent twice, so a small value can stand for one that is vast.
---@param value any
---@param depth integer
---@param tally {items_of: table<table, number>, repeated: number}
---@return number items At all levels. A float, since an integer could wrap.
local function count_items(value, depth, tally)
  if type(value) ~= "table" or depth > DEEPEST then
    return 0.0
  end
  local items = tally.items_of[value]
  if items then
    tally.repeated = tally.repeated + items
    return items
  end
  -- A table that contains itself counts for nothing there, and is left for `encode` to refuse.
  items, tally.items_of[value] = 0.0, 0.0
  for key, item in next, value do
    items = items + 1 + count_items(key, depth + 1, tally) + count_items(item, depth + 1, tally)
  end
  tally.items_of[value] = items
  return items
end

---@param value any
---@return string? bytes
---@return string? problem
function values.encode(value)
  local tally = { items_of = {}, repeated = 0 }
  count_items(value, 1, tally)
  if tally.repeated > MOST_REPEATED_ITEMS then
    return nil,
      ("a table is copied each time it occurs, and here the copies would add more than the limit of %d items"):format(
        MOST_REPEATED_ITEMS
      )
  end
  local pieces = {}
  local problem = encode(pieces, value, 1)
  if problem then
    return nil, problem
  end
  return table.concat(pieces), nil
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
