-- Tracebacks of users' code, without the frames of jobrun that called it.
local lazy = require "jobrun.internal.base.lazy"

local json_writer = lazy "jobrun.internal.data.json_writer"

local traceback = {}

---@param err any
---@return string
local function message_of(err)
  local meta = getmetatable(err)
  if type(err) == "table" and not (type(meta) == "table" and meta.__tostring) then
    local encoded, json = pcall(json_writer.encode, err)
    return "error value " .. (encoded and json or tostring(err))
  end
  local ok, message = pcall(tostring, err)
  return ok and message or "an error value that has no text"
end

---For use in a message handler.
---@param err any
---@param level? integer Frames to skip, the handler's own among them.
---@return string
function traceback.of(err, level)
  local frames, kept = {}, 0
  for frame in debug.traceback("", (level or 1) + 1):gmatch("\n\t([^\n]*)") do
    if frame:find("^jobrun/[%w_/]+%.lua:") then
      -- The library's frames stay where they explain an error; the launcher's never do.
      if frame:find("^jobrun/internal/nn/") then
        frames[#frames + 1] = frame
      end
    elseif not frame:find("^%[C%]: in function '[%w_.]*pcall'") then
      frames[#frames + 1] = frame
      if frame:find("^[^[(]") and not frame:find("^%.%.%.\t") then
        kept = #frames
      end
    end
  end
  local stack = kept > 0 and "\nstack traceback:\n\t" .. table.concat(frames, "\n\t", 1, kept) or ""
  return message_of(err) .. stack
end

---A message handler.
---@param err any
---@return string
function traceback.handler(err)
  local report = traceback.of(err, 2)
  return report
end

return traceback
