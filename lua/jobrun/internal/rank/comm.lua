-- Joins the ranks, and adds the collectives that carry Lua values to those that C has.
local lazy = require "jobrun.internal.base.lazy"
local native = require "jobrun.internal.c.comm"

local values = lazy "jobrun.internal.data.values"

local comm = {}

---@class jobrun.Comm
local methods = native.methods

---@param self any
---@param name string
---@param value any
---@return string
local function encoded(self, name, value)
  if type(self) ~= "table" or not self.size then
    error(("%s: communicator expected; a method is called with a colon"):format(name), 3)
  end
  local bytes, problem = values.encode(value)
  if not bytes then
    error(("%s: %s"):format(name, problem), 3)
  end
  return bytes
end

---Gives every rank a copy of the root's value.
---@param value any Plain data; ignored on other ranks.
---@param root? integer Default 0.
---@return any
function methods:broadcast_value(value, root, ...)
  local from
  if root == nil then
    from = 0
  elseif type(root) == "number" then
    from = math.tointeger(root)
  end
  if not from then
    error(("broadcast_value: the root must be a rank's number, not %s"):format(tostring(root)), 2)
  end
  local is_root = type(self) == "table" and self.rank == from
  if not is_root then
    value = ""
  end
  local bytes, problem = native.broadcast_bytes(self, encoded(self, "broadcast_value", value), root, ...)
  if not bytes then
    error(problem, 2)
  end
  return (values.decode(bytes, 1))
end

---@param value any Plain data.
---@return any[] values Rank r's is item r + 1.
function methods:allgather_value(value, ...)
  local bytes, problem = native.allgather_bytes(self, encoded(self, "allgather_value", value), ...)
  if not bytes then
    error(problem, 2)
  end
  local all, decode = {}, values.decode
  for rank = 0, self.size - 1 do
    all[rank + 1] = decode(bytes, rank * (#bytes // self.size) + 1)
  end
  return all
end

comm.join, comm.leave, comm.leave_early = native.join_world, native.leave_world, native.leave_early
comm.catch_up, comm.compare_made_calls = native.catch_up, native.compare_made_calls

return comm
