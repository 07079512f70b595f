-- What a description needs to say things that a Lua table can't.
local lazy = require "jobrun.internal.base.lazy"
local plain = require "jobrun.internal.data.plain"

local scalar = lazy "jobrun.internal.data.scalar"
local system = lazy "jobrun.internal.c.system"

local jobrun = {
  version = system.version,
  ---Writes a null, where `nil` would drop the key.
  null = scalar.null,
}

---A table that is a list even when it is empty.
---@param items? any[]
---@return any[]
function jobrun.list(items)
  if items ~= nil and type(items) ~= "table" then
    error("jobrun.list: expected a table, found a " .. type(items), 2)
  end
  return plain.list(items or {})
end

return jobrun
