-- lua/meta/job.lua: a description's own keys, for lua-language-server.
local settings = require "jobrun.internal.config.settings"

local TYPES = { list = "any[]", map = "table<string, any>" }

---@param setting jobrun.Setting
---@return string
local function field_of(setting)
  local kind = setting.shown_as or setting.type
  local forms = {}
  if kind ~= "choice" then
    forms[1] = TYPES[kind] or kind
  end
  for _, choice in ipairs(setting.choices or {}) do
    forms[#forms + 1] = ("%q"):format(choice.value)
  end
  for _, word in ipairs(setting.words or {}) do
    forms[#forms + 1] = ("%q"):format(word)
  end
  -- Any value may be a template.
  if kind ~= "string" then
    forms[#forms + 1] = "string"
  end
  return ("---@field %s? %s # %s\n"):format(setting.key or setting.name, table.concat(forms, "|"), setting.help)
end

---@return string
return function()
  local lines = { "---@meta\n-- Written by `jobrun generate annotations`.\n\n---@class jobrun.Launch\n" }
  for _, setting in ipairs(settings.launch) do
    lines[#lines + 1] = field_of(setting)
  end
  lines[#lines + 1] = "\n---@class jobrun.Job\n"
  for _, setting in ipairs(settings.top_level) do
    lines[#lines + 1] = field_of(setting)
  end
  for _, key in ipairs(settings.structure) do
    lines[#lines + 1] = ("---@field %s? %s # %s\n"):format(key.name, key.lua, key.help)
  end
  return table.concat(lines) .. "---@field [string] any # the job's own\n"
end
