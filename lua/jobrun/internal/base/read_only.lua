-- A view of a table that raises on any assignment.

---@param _ table
---@param key any
local function refuse(_, key)
  error(("'%s' can't be changed: the table is read-only"):format(tostring(key)), 2)
end

---@generic T: table
---@param fields T
---@return T
return function(fields)
  return setmetatable({}, {
    __index = fields,
    __newindex = refuse,
    __pairs = function()
      return next, fields, nil
    end,
  })
end
