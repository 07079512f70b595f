-- The stack that a rank's Python writes to a file in memory, when it is asked to and when it crashes.
local fs = require "jobrun.internal.base.fs"
local python_frames = require "jobrun.internal.base.python_frames"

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
  return python_frames.parse(fs.read(path) or "")
end

return stack
