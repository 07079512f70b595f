-- Turns a file's bytes, as an editor saved them, into UTF-8.
local system = require "jobrun.internal.c.system"
local user_error = require "jobrun.internal.base.user_error"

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
---@param form "UTF-16LE"|"UTF-16BE"
---@param name string
---@return string
local function converted(bytes, form, name)
  local content, is_whole = system.to_utf8(bytes, form)
  if not content then
    user_error.raise("%s: the file is %s, which this system's iconv lacks; save it as UTF-8", name, form)
  elseif not is_whole then
    user_error.raise(
      "%s:%d: this is not %s; save the file as UTF-8",
      name,
      encoding.line_at(content, #content + 1),
      form
    )
  end
  return assert(content)
end

---Drops a byte-order mark, and converts UTF-16.
---@param bytes string
---@param name string
---@return string
function encoding.decode(bytes, name)
  if bytes:find("^\xFF\xFE%z%z") or bytes:find("^%z%z\xFE\xFF") then
    user_error.raise("%s: the file is UTF-32; save it as UTF-8", name)
  elseif bytes:find("^\xFF\xFE") or bytes:find("^[^%z]%z[^%z]%z") then
    bytes = converted(bytes, "UTF-16LE", name)
  elseif bytes:find("^\xFE\xFF") or bytes:find("^%z[^%z]%z[^%z]") then
    bytes = converted(bytes, "UTF-16BE", name)
  end
  return bytes:find("^\xEF\xBB\xBF") and bytes:sub(4) or bytes
end

---@param content string
---@param name string
function encoding.require_utf8(content, name)
  local _, bad = utf8.len(content)
  if bad then
    user_error.raise(
      "%s:%d: the byte 0x%02X is not UTF-8; save the file as UTF-8",
      name,
      encoding.line_at(content, bad),
      content:byte(bad)
    )
  end
end

return encoding
