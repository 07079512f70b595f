-- Lists the calls in a Lua 5.4 function, from what string.dump writes (ldump.c).
local bytecode = {}

local HEADER_BYTES = 32
local OP_CALL, OP_TAILCALL, OP_VARARG = 68, 69, 80
local INTEGER, FLOAT, SHORT_STRING, LONG_STRING = 3, 19, 4, 20
local ABSOLUTE_LINE = -128

---@class jobrun.Call
---@field line integer
---@field register integer That of the function, from 0.
---@field written integer How many arguments the source has, with `self`.
---@field last? "call"|"vararg" What the last one is, if it gives any number of values.

---@param dump string
---@return integer[] code
---@return integer[] lines For each instruction; empty if they were stripped.
local function read(dump)
  local at = HEADER_BYTES + 1
  local function take(format)
    local value
    value, at = string.unpack(format, dump, at)
    return value
  end
  local function size()
    local value = 0
    repeat
      local byte = take "B"
      value = value << 7 | byte & 0x7F
    until byte >= 0x80
    return value
  end
  local function skip(bytes)
    at = at + bytes
  end
  local function skip_string()
    skip(math.max(size() - 1, 0))
  end
  local function read_function()
    skip_string()
    local line, code, lines = size(), {}, {}
    size()
    skip(3)
    for index = 1, size() do
      code[index] = take "I4"
    end
    for _ = 1, size() do
      local tag = take "B"
      if tag == INTEGER or tag == FLOAT then
        skip(8)
      elseif tag == SHORT_STRING or tag == LONG_STRING then
        skip_string()
      end
    end
    skip(3 * size())
    for _ = 1, size() do
      read_function()
    end
    local differences, absolute = {}, {}
    for index = 1, size() do
      differences[index] = take "b"
    end
    for _ = 1, size() do
      local index = size() + 1
      absolute[index] = size()
    end
    for index, difference in ipairs(differences) do
      line = difference == ABSOLUTE_LINE and absolute[index] or line + difference
      lines[index] = line
    end
    -- The names of its locals, with their ranges, and of its upvalues.
    for _ = 1, size() do
      skip_string()
      size()
      size()
    end
    for _ = 1, size() do
      skip_string()
    end
    return code, lines
  end
  return read_function()
end

---@type table<function, jobrun.Call[]>
local known = setmetatable({}, { __mode = "k" })

---@param func function Written in Lua.
---@return jobrun.Call[]
function bytecode.calls(func)
  if known[func] then
    return known[func]
  end
  local calls, code, lines = {}, read(string.dump(func))
  for index, line in ipairs(lines) do
    local op, a, b = code[index] & 0x7F, code[index] >> 7 & 0xFF, code[index] >> 16 & 0xFF
    if op == OP_CALL or op == OP_TAILCALL then
      local call = { line = line, register = a, written = b - 1 }
      if b == 0 then
        -- The instruction before it leaves the last argument's values, from its own register on.
        local before = code[index - 1]
        call.written = (before >> 7 & 0xFF) - a
        call.last = before & 0x7F == OP_VARARG and "vararg" or "call"
      end
      calls[#calls + 1] = call
    end
  end
  known[func] = calls
  return calls
end

return bytecode
