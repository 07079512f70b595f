-- Lua passes on every result of a last argument. This tells such a spare value from one that the job wrote.
local bytecode = require "jobrun.internal.base.bytecode"
local warning = require "jobrun.internal.base.warning"

local spare_argument = {}

---@alias jobrun.ArgumentOrigin "written"|"result"|"unknown"

---The arguments that these take before those that they pass on.
local PROTECTED_CALLS = { [pcall] = 1, [xpcall] = 2 }

---@param call jobrun.Call
---@param index integer
---@return jobrun.ArgumentOrigin
local function origin_in(call, index)
  if index <= call.written then
    return "written"
  end
  return call.last == "call" and "result" or "unknown"
end

---A function with `...` moves itself past the arguments that it was given.
---@param level integer That function's, as seen from here.
---@return integer slots How far.
local function displacement(level)
  local called = debug.getinfo(level, "Su")
  if called.what == "C" or not called.isvararg then
    return 0
  end
  local extra = 0
  while debug.getlocal(level, -extra - 1) do
    extra = extra + 1
  end
  return 1 + called.nparams + extra
end

---@param level integer Of the function that was called, as seen from here.
---@param index integer
---@return jobrun.ArgumentOrigin
local function origin(level, index)
  local caller = debug.getinfo(level + 1, "fl")
  if not caller or debug.getinfo(level, "t").istailcall then
    return "unknown"
  elseif PROTECTED_CALLS[caller.func] then
    -- No tail call, which would take a level away.
    local found = origin(level + 2, index + PROTECTED_CALLS[caller.func])
    return found
  elseif caller.currentline < 0 then
    return "unknown"
  end
  -- A caller's locals and temporaries end where the function that it calls lies. That and the line find the call.
  local register = 0
  while debug.getlocal(level + 1, register + 1) do
    register = register + 1
  end
  register = register - displacement(level + 1)
  local found
  for _, call in ipairs(bytecode.calls(caller.func)) do
    if call.line == caller.currentline and call.register == register and (call.last or call.written >= index) then
      if found and found ~= origin_in(call, index) then
        return "unknown"
      end
      found = origin_in(call, index)
    end
  end
  return found or "unknown"
end

---For a function that would ignore an argument. It warns where it can't tell.
---@param index integer The argument's, counting `self`.
---@param message string
---@param is_suspect? boolean Even as a result, as of table.unpack, it looks meant.
---@param level? integer That function's, as for `error`. Default 1.
---@return boolean is_written The function should raise.
function spare_argument.is_written(index, message, is_suspect, level)
  local found = origin(2 + (level or 1), index)
  if found == "unknown" or found == "result" and is_suspect then
    warning.once("a spare argument is ignored: " .. message)
  end
  return found == "written"
end

---For an argument that as a rule does no harm. It warns unless that is a further result of a call.
---@param index integer The argument's, counting `self`.
---@param message string
function spare_argument.warn_of(index, message)
  if origin(3, index) ~= "result" then
    warning.once("a spare argument is ignored: " .. message)
  end
end

return spare_argument
