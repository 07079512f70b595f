-- The stack that a rank's Python writes to a file in memory, when it is asked to and when it crashes.
local fs = require "jobrun.internal.base.fs"

local stack = {}

---@param path string
function stack.clear(path)
  local file = io.open(path, "w")
  if file then
    file:close()
  end
end

---@param path string
---@return string[]? frames The last stack's, innermost first and without jobrun's own. Nil if none was written.
function stack.read(path)
  local written = (fs.read(path) or ""):match '^.*%(most recent call first%):(\n  File ".*)$'
  if not written then
    return nil
  end
  local frames = {}
  for file, line, name in written:gmatch 'File "(.-)", line (%d+) in ([^\n]*)' do
    if not (file:find "^/proc/%d+/fd/%d+/jobrun/" or file:find "^<frozen importlib" or file == "<string>") then
      table.insert(frames, ("%s:%s: in %s"):format(file, line, name))
    end
  end
  return frames
end

return stack
