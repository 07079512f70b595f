-- Checks the table of options that a job gives to one of the library's functions.
local lazy = require "jobrun.internal.base.lazy"
local text = require "jobrun.internal.base.text"

local spare_argument = lazy "jobrun.internal.base.spare_argument"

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

---Raises on a table of options that the job wrote after a function's arguments. Call it straight from that function.
---@param name string The function's.
---@param ... any All of the function's `...`.
function call_options.refuse_spare(name, ...)
  for index = 1, select("#", ...) do
    local spare = select(index, ...)
    if type(spare) == "table" and next(spare) ~= nil then
      local message = ("%s takes no further table, and would ignore the one that it was given"):format(name)
      if spare_argument.is_written(debug.getinfo(2, "u").nparams + index, message, false, 2) then
        error(message, 3)
      end
    end
  end
end

---What `ipairs` would pass over.
---@param list table
---@return table strays By key: those that are named, or follow a hole. The count from `table.pack` is none.
function call_options.beside_list(list)
  local length, strays = 0, {}
  while list[length + 1] ~= nil do
    length = length + 1
  end
  for key, value in pairs(list) do
    local is_item = math.type(key) == "integer" and key >= 1 and key <= length
    if not is_item and key ~= "n" then
      strays[key] = value
    end
  end
  return strays
end

---Lua counts 0 and "false" as true.
---@param value any
---@return boolean is_plain It means what Lua takes it to mean.
function call_options.is_switch(value)
  return value == nil or type(value) == "boolean" or value == 1 or value == "true"
end

return call_options
