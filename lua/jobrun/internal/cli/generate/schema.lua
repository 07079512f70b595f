-- A JSON Schema for descriptions. It knows each value's usual spellings, and is no more than a guide.
local json_writer = require "jobrun.internal.data.json_writer"
local keypath = require "jobrun.internal.data.keypath"
local plain = require "jobrun.internal.data.plain"
local settings = require "jobrun.internal.config.settings"

local TEMPLATE = { type = "string", pattern = "\\$\\{" }
local TYPES =
  { string = { "string", "number", "boolean" }, file = { "string", "array" }, list = "array", map = "object" }
TYPES.pair = { "integer", "string", "array" }

---@param option jobrun.Setting|jobrun.Option
---@return table
local function schema_of(option)
  local words = table.move(option.words or {}, 1, #(option.words or {}), 1, {})
  for _, choice in ipairs(option.choices or {}) do
    words[#words + 1] = plain.from_node(choice)
  end
  local kind = option.shown_as or option.type
  if kind == "boolean" then
    words = { 0, 1, "yes", "no" }
  end
  local forms = { { enum = words }, TEMPLATE }
  if kind ~= "choice" then
    forms[1] = { type = TYPES[kind] or kind, minimum = option.min, maximum = option.max }
  end
  if option.pattern then
    table.insert(forms, { type = "string", pattern = option.pattern })
  end
  if option.optional then
    table.insert(forms, { type = "null" })
  end
  if kind ~= "choice" and #words > 0 then
    table.insert(forms, { enum = words })
  end
  return { description = option.help, default = option.default and plain.from_node(option.default), anyOf = forms }
end

---@param options jobrun.Option[] A job's own.
---@return string
return function(options)
  local root =
    { ["$schema"] = "http://json-schema.org/draft-07/schema#", title = "A jobrun description", type = "object" }
  root.properties = {}
  for _, key in ipairs(settings.structure) do
    root.properties[key.name] = { description = key.help, type = key.json }
  end
  for _, list in ipairs { settings.top_level, settings.launch, options } do
    for _, option in ipairs(list) do
      local parent, path = root, keypath.split(option.name)
      for depth, key in ipairs(path) do
        parent.properties = parent.properties or {}
        if depth == #path then
          parent.properties[key] = schema_of(option)
        elseif not parent.properties[key] then
          parent.properties[key] = {}
        end
        parent = parent.properties[key]
      end
    end
  end
  -- Beside a `command`, which may stand in another file, it is plain data.
  table.insert(root.properties.network.anyOf, { type = { "object", "array" } })
  root.properties.launch.additionalProperties = false
  return json_writer.encode(root, "  ") .. "\n"
end
