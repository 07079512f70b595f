-- Tries a library in a child, so that this process stays free of it.
local process = require "jobrun.internal.c.process"

local shared_library = {}

local PATIENCE_SECONDS = 120

---@param name string A path, or a name for the loader.
---@return boolean
function shared_library.loads(name)
  return (process.in_child(function()
    assert(package.loadlib(name, "*"))
    return ""
  end, PATIENCE_SECONDS))
end

return shared_library
