-- Messages to and from Python, as bytes: data/values.lua's encoding, with lists, tuples, dicts and handles added.
local null = require("jobrun.internal.data.scalar").null
local plain = require "jobrun.internal.data.plain"

local codec = {}

local DEEPEST = 200
local LONGEST_FRAME = (1 << 32) - 1
local pack, unpack = string.pack, string.unpack

---Where a handle keeps its object's number. No attribute has this name.
codec.NUMBER = {}

---The metatable of handles, which handle.lua fills.
codec.Handle = { __name = "Python object" }

---The metatable of what `python.kwargs` returns.
codec.Keywords = { __name = "python.kwargs" }

---The metatable of a table that is sent as data/values.lua would send it.
codec.Fields = {}

---How many handles have been made.
codec.handles_made = 0

---@type table<table, true>
local tuples = setmetatable({}, { __mode = "k" })

---What a copied dict can't say of itself: the order of its keys, and which of them had None.
---@type table<table, {keys: any[], was_none: table<any, boolean>}>
local dicts = setmetatable({}, { __mode = "k" })

---@param list table
function codec.mark_as_tuple(list)
  tuples[list] = true
end

---@param a any
---@param b any
---@return boolean
local function comes_before(a, b)
  if type(a) ~= type(b) then
    return type(a) < type(b)
  elseif type(a) == "number" or type(a) == "string" then
    return a < b
  end
  return a == false and b == true
end

---Numbers and text are in an order that every rank agrees on.
---@param value table
---@return any[]
local function keys_of_dict(value)
  local origin, keys, is_known, added = dicts[value], {}, {}, {}
  for _, key in ipairs(origin and origin.keys or {}) do
    is_known[key] = true
    if value[key] ~= nil or origin.was_none[key] then
      keys[#keys + 1] = key
    end
  end
  for key in next, value do
    if not is_known[key] then
      added[#added + 1] = key
    end
  end
  table.sort(added, comes_before)
  return table.move(added, 1, #added, #keys + 1, keys)
end

---@type fun(pieces: string[], value: any, depth: integer)
local encode

---@param pieces string[]
---@param fields table
---@param depth integer
local function encode_fields(pieces, fields, depth)
  pieces[#pieces + 1] = "{"
  for name, value in next, fields do
    encode(pieces, name, depth)
    encode(pieces, value, depth)
  end
  pieces[#pieces + 1] = "n"
end

---@param pieces string[]
---@param value table
---@param depth integer
local function encode_table(pieces, value, depth)
  local layout
  if not dicts[value] then
    layout = plain.layout(value)
  end
  if type(layout) == "number" then
    pieces[#pieces + 1] = pack("<c1i8", tuples[value] and "(" or "[", layout)
    for index = 1, layout do
      encode(pieces, value[index], depth + 1)
    end
    return
  end
  local keys = layout --[[@as string[]?]] or keys_of_dict(value)
  pieces[#pieces + 1] = pack("<c1i8", "m", #keys)
  for _, key in ipairs(keys) do
    encode(pieces, key, depth + 1)
    encode(pieces, value[key], depth + 1)
  end
end

function encode(pieces, value, depth)
  local kind, meta = math.type(value) or type(value), getmetatable(value)
  if kind == "string" then
    pieces[#pieces + 1] = pack("<c1s8", "s", value)
  elseif kind == "integer" then
    pieces[#pieces + 1] = pack("<c1i8", "i", value)
  elseif kind == "float" then
    pieces[#pieces + 1] = pack("<c1d", "d", value)
  elseif kind == "boolean" then
    pieces[#pieces + 1] = value and "t" or "f"
  elseif kind == "nil" or rawequal(value, null) then
    pieces[#pieces + 1] = "z"
  elseif meta == codec.Handle then
    pieces[#pieces + 1] = pack("<c1i8", "h", rawget(value, codec.NUMBER) or error("the handle was closed", 0))
  elseif meta == codec.Keywords then
    error("python.kwargs must be a call's last argument", 0)
  elseif kind ~= "table" then
    error(
      ("a %s can't be passed to Python%s"):format(kind, kind == "userdata" and "; a tensor has :totable()" or ""),
      0
    )
  elseif depth > DEEPEST then
    error(("a table for Python contains itself, or is nested more than %d levels deep"):format(DEEPEST), 0)
  elseif meta == codec.Fields then
    encode_fields(pieces, value, depth + 1)
  else
    encode_table(pieces, value, depth)
  end
end

---Raises on what Python can't take.
---@param message table<string, any>
---@return string frame
function codec.encode(message)
  local pieces = {}
  encode_fields(pieces, message, 0)
  local bytes = table.concat(pieces)
  if #bytes > LONGEST_FRAME then
    error("a call can't pass more than 4 GiB to Python", 0)
  end
  return pack(">s4", bytes)
end

---@type fun(bytes: string, at: integer): any, integer
local decode

---@param bytes string
---@param at integer
---@param count integer
---@return table
---@return integer after
local function decode_dict(bytes, at, count)
  local dict, keys, was_none = {}, {}, {}
  for index = 1, count do
    local key, value
    key, at = decode(bytes, at)
    value, at = decode(bytes, at)
    keys[index] = key
    if rawequal(value, null) then
      was_none[key] = true
    else
      dict[key] = value
    end
  end
  dicts[dict] = { keys = keys, was_none = was_none }
  return dict, at
end

local CONSTANTS = { t = true, f = false, z = null }

function decode(bytes, at)
  local tag = bytes:sub(at, at)
  if tag == "s" then
    return unpack("<s8", bytes, at + 1)
  elseif tag == "d" then
    return unpack("<d", bytes, at + 1)
  elseif CONSTANTS[tag] ~= nil then
    return CONSTANTS[tag], at + 1
  end
  local number, after = unpack("<i8", bytes, at + 1)
  if tag == "i" then
    return number, after
  elseif tag == "h" then
    codec.handles_made = codec.handles_made + 1
    return setmetatable({ [codec.NUMBER] = number }, codec.Handle), after
  elseif tag == "m" then
    return decode_dict(bytes, after, number)
  end
  local list = plain.list {}
  for index = 1, number do
    list[index], after = decode(bytes, after)
  end
  if tag == "(" then
    tuples[list] = true
  end
  return list, after
end

---@param bytes string A frame's content.
---@return table<string, any> message A None in it is nil.
function codec.decode(bytes)
  local message, at = {}, 2
  while at < #bytes do
    local name, value
    name, at = decode(bytes, at)
    value, at = decode(bytes, at)
    if not rawequal(value, null) then
      message[name] = value
    end
  end
  return message
end

return codec
