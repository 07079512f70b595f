-- Reads Python's pickles, protocols 2 to 5, as plain tables. A class or function is only a name, and
-- calling one is left to the caller's `build`, which runs nothing either.
local null = require("jobrun.internal.data.scalar").null
local user_error = require "jobrun.internal.base.user_error"

local pickle = {}

pickle.CUT_SHORT = "it is cut short: its pickle has no end"

---@class jobrun.Unpickling
---@field bytes string
---@field at integer
---@field stack any[]
---@field marks integer[]
---@field memo table<integer, any>
---@field memo_count integer
---@field copied? integer Attributes, which a damaged file could repeat without end.
---@field build fun(name: string, arguments: any[]): any What a call gives; nil for an inert object.
---@field persistent fun(id: any): any

local function damaged()
  user_error.raise "it is damaged: its pickle makes no sense"
end

---@param state jobrun.Unpickling
---@param length integer
---@return string
local function take(state, length)
  if length < 0 or length > #state.bytes - state.at + 1 then
    user_error.raise(pickle.CUT_SHORT)
  end
  state.at = state.at + length
  return state.bytes:sub(state.at - length, state.at - 1)
end

---@param state jobrun.Unpickling
---@param format string
---@return any
local function read(state, format)
  return (format:unpack(take(state, format:packsize())))
end

---@param state jobrun.Unpickling
---@return string
local function read_line(state)
  return take(state, (state.bytes:find("\n", state.at, true) or 0) - state.at + 1):sub(1, -2)
end

---@param state jobrun.Unpickling
---@param count? integer Default: all since the last mark.
---@return any[]
local function pop(state, count)
  local stack = state.stack
  local first
  if count then
    first = #stack - count + 1
  else
    first = table.remove(state.marks) or 0
  end
  if first < 1 or first > #stack + 1 then
    damaged()
  end
  local items = table.move(stack, first, #stack, 1, {})
  for index = #stack, first, -1 do
    stack[index] = nil
  end
  return items
end

---@param value any
---@return table
local function as_table(value)
  if type(value) ~= "table" or value == null then
    damaged()
  end
  return value
end

---@param state jobrun.Unpickling
---@param items any[]
local function append(state, items)
  local list = as_table(state.stack[#state.stack])
  table.move(items, 1, #items, #list + 1, list)
end

---@param state jobrun.Unpickling
---@param items any[] Keys and values in turn. As in a description, a key whose value is None is absent.
local function set_items(state, items)
  local map = as_table(state.stack[#state.stack])
  for index = 1, #items - 1, 2 do
    local key, value = items[index], items[index + 1]
    if value ~= null then
      map[key == key and key or "nan"] = value
    end
  end
end

---@param state jobrun.Unpickling
---@param callable any
---@param arguments any
---@return any
local function call(state, callable, arguments)
  local name = as_table(callable).__name__
  name = type(name) == "string" and name or "an object"
  local built = state.build(name, as_table(arguments))
  if built == nil then
    return { __class__ = name, __args__ = arguments[1] ~= nil and arguments or nil }
  end
  return built
end

---An inert object takes its attributes; a dictionary's own, such as `_metadata`, are dropped.
---@param state jobrun.Unpickling
local function set_state(state)
  local attributes, object = pop(state, 1)[1], state.stack[#state.stack]
  if type(object) ~= "table" or not object.__class__ then
    return
  elseif type(attributes) ~= "table" or attributes[1] ~= nil or attributes.__class__ then
    object.__state__ = attributes
    return
  end
  for key, value in pairs(attributes) do
    state.copied = (state.copied or 0) + 1
    if state.copied > #state.bytes then
      damaged()
    end
    object[key] = value
  end
end

---@param state jobrun.Unpickling
---@param length integer
---@return integer|table
local function read_long(state, length)
  local bytes = take(state, length)
  if length == 0 then
    return 0
  elseif length <= 8 then
    return (("<i" .. length):unpack(bytes))
  end
  return { __class__ = "an integer past 64 bits", bytes = bytes }
end

---@param state jobrun.Unpickling
---@param index integer
local function remember(state, index)
  if state.memo[index] == nil then
    state.memo_count = state.memo_count + 1
  end
  state.memo[index] = state.stack[#state.stack]
end

---@param state jobrun.Unpickling
---@param index integer
---@return any
local function recall(state, index)
  if state.memo[index] == nil then
    damaged()
  end
  return state.memo[index]
end

-- What each returns is pushed.
-- stylua: ignore
---@type table<string, fun(state: jobrun.Unpickling): any>
local OPERATIONS = {
  ["\x80"] = function(s) take(s, 1) end,
  ["\x95"] = function(s) take(s, 8) end,
  ["("] = function(s) s.marks[#s.marks + 1] = #s.stack + 1 end,
  ["0"] = function(s) pop(s, 1) end,
  ["1"] = function(s) pop(s) end,
  N = function() return null end,
  ["\x88"] = function() return true end,
  ["\x89"] = function() return false end,
  J = function(s) return read(s, "<i4") end,
  K = function(s) return read(s, "B") end,
  M = function(s) return read(s, "<I2") end,
  ["\x8a"] = function(s) return read_long(s, read(s, "B")) end,
  ["\x8b"] = function(s) return read_long(s, read(s, "<i4")) end,
  G = function(s) return read(s, ">d") end,
  t = function(s) return pop(s) end,
  ["\x91"] = function(s) return pop(s) end,
  ["\x85"] = function(s) return pop(s, 1) end,
  ["\x86"] = function(s) return pop(s, 2) end,
  ["\x87"] = function(s) return pop(s, 3) end,
  a = function(s) append(s, pop(s, 1)) end,
  e = function(s) append(s, pop(s)) end,
  ["\x90"] = function(s) append(s, pop(s)) end,
  s = function(s) set_items(s, pop(s, 2)) end,
  u = function(s) set_items(s, pop(s)) end,
  q = function(s) remember(s, read(s, "B")) end,
  r = function(s) remember(s, read(s, "<I4")) end,
  ["\x94"] = function(s) remember(s, s.memo_count) end,
  h = function(s) return recall(s, read(s, "B")) end,
  j = function(s) return recall(s, read(s, "<I4")) end,
  c = function(s) return { __name__ = read_line(s) .. "." .. read_line(s) } end,
  ["\x93"] = function(s)
    local module, name = table.unpack(pop(s, 2))
    return { __name__ = ("%s.%s"):format(tostring(module):sub(1, 200), tostring(name):sub(1, 200)) }
  end,
  R = function(s) return call(s, table.unpack(pop(s, 2))) end,
  ["\x81"] = function(s) return call(s, table.unpack(pop(s, 2))) end,
  ["\x92"] = function(s) return call(s, table.unpack(pop(s, 3))) end,
  b = set_state,
  Q = function(s) return s.persistent(pop(s, 1)[1]) end,
}
for code in (")]}\x8f"):gmatch(".") do
  OPERATIONS[code] = function()
    return {}
  end
end
for format, codes in pairs { B = "UC\x8c", ["<I4"] = "XTB", ["<i8"] = "\x8d\x8e\x96" } do
  for code in codes:gmatch(".") do
    OPERATIONS[code] = function(state)
      return take(state, read(state, format))
    end
  end
end

---@param bytes string
---@param at integer
---@param build fun(name: string, arguments: any[]): any
---@param persistent fun(id: any): any
---@return any value
---@return integer after
function pickle.load(bytes, at, build, persistent)
  local state = {
    bytes = bytes,
    at = at,
    stack = {},
    marks = {},
    memo = {},
    memo_count = 0,
    build = build,
    persistent = persistent,
  }
  while true do
    local code = take(state, 1)
    if code == "." then
      return pop(state, 1)[1], state.at
    end
    local operation = OPERATIONS[code]
    if not operation then
      user_error.raise("its pickle has the opcode 0x%02x, which jobrun doesn't read", code:byte())
    end
    local value = operation(state)
    state.stack[#state.stack + 1] = value
  end
end

return pickle
