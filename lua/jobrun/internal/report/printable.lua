-- Users' text on one line, with nothing that a terminal would obey.
local text = require "jobrun.internal.base.text"

-- The controls beyond ASCII; the line separators; and the marks that turn the direction of writing.
local UNICODE_CONTROLS = { "\xC2[\x80-\x9F]", "\xE2\x80[\xA8-\xAE]", "\xE2\x81[\xA6-\xA9]" }

---@param character string
---@return string
local function escape(character)
  return ("\\u%04X"):format(utf8.codepoint(character))
end

---@param value string
---@return string
return function(value)
  if not value:find("[^ -~]") then
    return value
  end
  value = text.excerpt(text.escape_stray_bytes(value), math.maxinteger)
  for _, pattern in ipairs(UNICODE_CONTROLS) do
    value = value:gsub(pattern, escape)
  end
  return value
end
