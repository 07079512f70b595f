-- Plain data as JSON.
local plain = require "jobrun.data.plain"
local scalar = require "jobrun.data.scalar"
local text = require "jobrun.base.text"

local json_writer = {}

local DEEPEST = 200

local ESCAPES = setmetatable({ ['"'] = '\\"', ["\\"] = "\\\\", ["\n"] = "\\n", ["\r"] = "\\r", ["\t"] = "\\t" }, {
  __index = function(_, byte)
    return ("\\u%04x"):format(byte:byte())
  end,
})

---@param value string
---@return string
local function quote(value)
  if not utf8.len(value) then
    value = text.escape_stray_bytes(value)
  end
  return '"' .. value:gsub('[%c"\\]', ESCAPES) .. '"'
end

---@param value any
---@return string?
local function encode_scalar(value)
  if type(value) == "string" then
    return quote(value)
  elseif type(value) == "number" then
    local number = scalar.format_number(value)
    return number:find("%d") and number or '"' .. number .. '"'
  elseif value == nil or value == scalar.null then
    return "null"
  end
  return type(value) == "boolean" and tostring(value) or nil
end

---A table with keys such as 0 or 7 alone is a map, and they become text, as in Python.
---@param value table
---@return table?
local function with_text_keys(value)
  local map = {}
  for key, item in next, value do
    local name = type(key) == "number" and scalar.format_number(key) or key
    if type(name) ~= "string" or map[name] ~= nil then
      return nil
    end
    map[name] = item
  end
  return map
end

---@class jobrun.JsonOutput
---@field pieces string[]
---@field path (string|integer)[]
---@field indent? string

---@param out jobrun.JsonOutput
---@param problem string
local function fail(out, problem)
  local place = #out.path > 0 and table.concat(out.path, ".", 1, math.min(#out.path, 10)) or "the value"
  error(("%s cannot be written as JSON: %s"):format(place, problem), 0)
end

---@param out jobrun.JsonOutput
---@param value any
---@param margin string What starts a line at this depth.
local function write(out, value, margin)
  local pieces, depth = out.pieces, #out.path + 1
  local encoded = encode_scalar(value)
  if encoded then
    pieces[#pieces + 1] = encoded
    return
  elseif type(value) ~= "table" then
    fail(out, ("it is a %s%s"):format(type(value), type(value) == "userdata" and "; a tensor has :totable()" or ""))
  elseif depth > DEEPEST then
    fail(out, ("it contains itself, or is nested more than %d levels deep"):format(DEEPEST))
  end
  local layout, problem = plain.layout(value)
  if not layout then
    value = with_text_keys(value) or fail(out, problem or "") or {}
    layout = plain.layout(value)
  end
  local keys = type(layout) == "table" and layout or nil
  local length = keys and #keys or layout
  local inner = out.indent and margin .. out.indent or ""
  local separator = out.indent and "," .. inner or ", "
  pieces[#pieces + 1] = keys and "{" or "["
  for index = 1, length do
    local key = keys and keys[index] or index
    pieces[#pieces + 1] = (index > 1 and separator or inner) .. (keys and quote(keys[index]) .. ": " or "")
    out.path[depth] = key
    write(out, value[key], inner)
  end
  out.path[depth] = nil
  pieces[#pieces + 1] = (out.indent and length > 0 and margin or "") .. (keys and "}" or "]")
end

---Raises on what is no plain data.
---@param value any
---@param indent? string Without it, the result is one line.
---@return string
function json_writer.encode(value, indent)
  local out = { pieces = {}, path = {}, indent = indent }
  write(out, value, "\n")
  return table.concat(out.pieces)
end

return json_writer
