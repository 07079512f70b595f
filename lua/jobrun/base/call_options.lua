-- Checks the table of options that a job gives to one of the library's functions.
local text = require "jobrun.base.text"

local call_options = {}

---@generic T: table
---@param options T?
---@param types table<string, string> By name.
---@param level integer Whom to blame, as for `error`.
---@return T
function call_options.checked(options, types, level)
  if options ~= nil and type(options) ~= "table" then
    error("expected a table of options, found a " .. type(options), level + 1)
  end
  for name, value in pairs(options or {}) do
    if not types[name] then
      error(("unknown option '%s'; the options are %s"):format(name, text.series(text.sorted_keys(types))), level + 1)
    elseif type(value) ~= types[name] then
      error(("the option %s must be a %s, and is a %s"):format(name, types[name], type(value)), level + 1)
    end
  end
  return options or {}
end

return call_options
