-- Turns a file's bytes, as an editor saved them, into UTF-8.
local refusal = require "jobrun.base.refusal"

local encoding = {}

---@param content string
---@param offset integer
---@return integer
function encoding.line_at(content, offset)
  return select(2, content:sub(1, offset - 1):gsub("\n", "")) + 1
end

---@param content string
---@param number integer
---@return string
function encoding.line(content, number)
  local from = 1
  for _ = 2, number do
    from = (content:find("\n", from, true) or #content) + 1
  end
  return content:match("^[^\n]*", from) or ""
end

---@param bytes string
---@param order "<"|">"
---@return string
local function from_utf16(bytes, order)
  local characters = setmetatable({}, {
    __index = function(known, unit)
      known[unit] = utf8.char((string.unpack(order .. "I2", unit)))
      return known[unit]
    end,
  })
  local content = bytes:gsub("..", characters):gsub("(\xED[\xA0-\xAF].)(\xED[\xB0-\xBF].)", function(high, low)
    local upper, lower = utf8.codepoint(high, 1, 1, true), utf8.codepoint(low, 1, 1, true)
    return utf8.char(0x10000 + (upper - 0xD800 << 10) + lower - 0xDC00)
  end)
  -- Half a unit at the end must not pass for a letter.
  return #bytes % 2 == 1 and content .. "\xFF" or content
end

---Drops a byte-order mark, and converts UTF-16.
---@param bytes string
---@param name string
---@return string
function encoding.decode(bytes, name)
  if bytes:find("^\xFF\xFE%z%z") or bytes:find("^%z%z\xFE\xFF") then
    refusal.raise("%s: the file is UTF-32; save it as UTF-8", name)
  elseif bytes:find("^\xFF\xFE") or bytes:find("^[^%z]%z[^%z]%z") then
    bytes = from_utf16(bytes, "<")
  elseif bytes:find("^\xFE\xFF") or bytes:find("^%z[^%z]%z[^%z]") then
    bytes = from_utf16(bytes, ">")
  end
  return bytes:find("^\xEF\xBB\xBF") and bytes:sub(4) or bytes
end

---@param content string
---@param name string
function encoding.require_utf8(content, name)
  local _, bad = utf8.len(content)
  if bad then
    refusal.raise(
      "%s:%d: the byte 0x%02X is not UTF-8; save the file as UTF-8",
      name,
      encoding.line_at(content, bad),
      content:byte(bad)
    )
  end
end

return encoding
