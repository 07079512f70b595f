-- Calls into Python, and the handles that stand for its objects in Lua.
local codec = require "jobrun.internal.rank.python.codec"
local null = require("jobrun.internal.data.scalar").null
local rank = require "jobrun.internal.c.rank"
local system = require "jobrun.internal.c.system"

local handle = {}

local Handle, NUMBER = codec.Handle, codec.NUMBER
-- A handle is small, and may hold a batch on a GPU, so Lua's own pace of collecting is too slow.
local SHARE_OF_TIME_FOR_COLLECTING = 0.05

---@type jobrun.PythonSession
local session
---The numbers of dropped handles, which go with the next call.
---@type integer[]
local dropped = {}
local next_collection, handles_at_collection = 0, 0

local function collect_if_due()
  if codec.handles_made == handles_at_collection then
    return
  end
  local began = system.clock()
  if began >= next_collection and collectgarbage "isrunning" then
    collectgarbage()
    next_collection = began + (system.clock() - began) / SHARE_OF_TIME_FOR_COLLECTING
    handles_at_collection = codec.handles_made
  end
end

---@return string place Of the innermost line that is not jobrun's, as `error` would give it.
local function place_of_caller()
  for level = 2, math.huge do
    local frame = debug.getinfo(level, "Sl")
    if not frame then
      break
    elseif frame.currentline > 0 and not frame.short_src:find "^jobrun/" then
      return ("%s:%d: "):format(frame.short_src, frame.currentline)
    end
  end
  return ""
end

---@param request table
---@return boolean ok
---@return any result
local function send(request)
  -- A collection may add to the list at any time.
  local count = #dropped
  if count > 0 then
    request.dropped = table.move(dropped, 1, count, 1, {})
  end
  return session:call(request, function()
    if count > 0 then
      local rest = {}
      dropped, rest = rest, dropped
      table.move(rest, count + 1, #rest, 1, dropped)
    end
  end)
end

---Raises what Python raises.
---@param operation string One of those in python/jobrun/_bridge.py.
---@param ... any
---@return any
function handle.perform(operation, ...)
  collect_if_due()
  local request, count = { operation = operation, arguments = { ... } }, select("#", ...)
  local arguments = request.arguments
  if operation == "call" and getmetatable(arguments[count]) == codec.Keywords then
    request.keywords, arguments[count], count = arguments[count].values, nil, count - 1
  end
  for index = 1, count do
    if arguments[index] == nil then
      arguments[index] = null
    end
  end
  local ok, result = rank.call_uninterrupted(send, request)
  if not ok then
    error(place_of_caller() .. result, 0)
  end
  return result
end

---@param opened jobrun.PythonSession
function handle.use(opened)
  session = opened
end

---@param name any
---@param instead string
local function check_name(name, instead)
  if type(name) ~= "string" then
    error(("a Python object's attributes have names; for its item %s, use %s"):format(tostring(name), instead), 3)
  end
end

function Handle:__index(name)
  check_name(name, "python.getitem")
  return handle.perform("getattr", self, name)
end

function Handle:__newindex(name, value)
  check_name(name, "python.setitem")
  handle.perform("setattr", self, name, value)
end

function Handle:__call(...)
  -- No tail call, so that a traceback keeps the caller's frame.
  local result = handle.perform("call", self, ...)
  return result
end

function Handle:__len()
  return handle.perform("len", self)
end

function Handle:__tostring()
  return handle.perform("str", self)
end

function Handle:__eq(other)
  return getmetatable(self) == getmetatable(other) and handle.perform("is", self, other)
end

function Handle.__pairs()
  error("a Python object is no table; loop over it with python.iter", 2)
end

function Handle:__gc()
  local number = rawget(self, NUMBER)
  if number then
    rawset(self, NUMBER, nil)
    table.insert(dropped, number)
  end
end

Handle.__close = Handle.__gc

return handle
