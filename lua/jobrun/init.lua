-- What a description needs to say things that a Lua table can't.
local plain = require "jobrun.data.plain"

local jobrun = {
  version = require("jobrun.native.system").version,
  ---Writes a null, where `nil` would drop the key.
  null = require("jobrun.data.scalar").null,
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
