-- Declares a job's options. Each function returns plain data, which YAML can write as well.
local lazy = require "jobrun.internal.base.lazy"

local spare_argument = lazy "jobrun.internal.base.spare_argument"

local option = {}

---@class jobrun.OptionFields
---@field type? string The function's name gives it.
---@field default? any Without one, and unless it is optional, the job must set the option.
---@field optional? boolean It may be absent or null.
---@field help? string
---@field hint? string Added to an error about the option.
---@field min? number For number, integer, pair, and lists of them.
---@field max? number
---@field choices? any[] For choice.
---@field of? string For list: the type of its items.
---@field from? string[] For pair: the keys of its height and width.
---@field pick? "one"|"latest"|"all" For file.

---@alias jobrun.Declare fun(fields?: jobrun.OptionFields, ...: any): table

---@param kind string
---@return jobrun.Declare
local function declarer(kind)
  return function(fields, ...)
    if fields ~= nil and type(fields) ~= "table" then
      error(("option.%s takes a table, as in option.%s { default = ... }"):format(kind, kind), 2)
    end
    if type((...)) == "table" then
      local message = ("option.%s takes one table; put `default`, `help` and the rest in it"):format(kind)
      if spare_argument.is_written(2, message) then
        error(message, 2)
      end
    end
    if fields and fields.type ~= nil and fields.type ~= kind then
      error(("option.%s takes no other `type`; that of a list's items is `of`"):format(kind), 2)
    elseif fields and fields.choices and fields[1] ~= nil then
      error(("option.%s takes its choices as items or in `choices`, and not both"):format(kind), 2)
    end
    local declaration = { type = kind }
    for name, value in pairs(fields or {}) do
      if kind == "choice" and math.type(name) then
        declaration.choices = declaration.choices or {}
        declaration.choices[name] = value
      else
        declaration[name] = value
      end
    end
    return declaration
  end
end

option.boolean = declarer "boolean"
option.choice = declarer "choice"
option.file = declarer "file"
option.integer = declarer "integer"
option.list = declarer "list"
option.number = declarer "number"
option.pair = declarer "pair"
option.string = declarer "string"

return option
