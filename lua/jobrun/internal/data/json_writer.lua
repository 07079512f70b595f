-- Plain data as JSON.
local plain = require "jobrun.internal.data.plain"
local scalar = require "jobrun.internal.data.scalar"
local text = require "jobrun.internal.base.text"

local json_writer = {}

local DEEPEST = 200
local AS_TEXT = { nan = '"nan"', inf = '"inf"', ["-inf"] = '"-inf"' }
local AS_IN_PYTHON = { nan = "NaN", inf = "Infinity", ["-inf"] = "-Infinity" }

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
---@param non_finite table<string, string>
---@return string?
local function encode_scalar(value, non_finite)
  if type(value) == "string" then
    return quote(value)
  elseif type(value) == "number" then
    local number = scalar.format_number(value)
    return non_finite[number] or number
  elseif value == nil or value == scalar.null then
    return "null"
  elseif type(value) == "boolean" then
    return tostring(value)
  end
  return nil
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
---@field non_finite table<string, string>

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
  local encoded = encode_scalar(value, out.non_finite)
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
    value = with_text_keys(value)
    if not value then
      return fail(out, problem or "")
    end
    layout = plain.layout(value)
  end
  local keys = type(layout) == "table" and layout or nil
  local length = keys and #keys or layout
  local inner = out.indent and margin .. out.indent or ""
  local separator = out.indent and "," .. inner or ", "
  pieces[#pieces + 1] = keys and "{" or "["
  for index = 1, length do
    local key = keys and keys[index] or index
    local lead = index > 1 and separator or inner
    if keys then
      lead = lead .. quote(keys[index]) .. ": "
    end
    pieces[#pieces + 1] = lead
    out.path[depth] = key
    write(out, value[key], inner)
  end
  out.path[depth] = nil
  if out.indent and length > 0 then
    pieces[#pieces + 1] = margin
  end
  pieces[#pieces + 1] = keys and "}" or "]"
end

---@param value any
---@param indent? string
---@param non_finite table<string, string>
---@return string
local function encode(value, indent, non_finite)
  local out = { pieces = {}, path = {}, indent = indent, non_finite = non_finite }
  write(out, value, "\n")
  return table.concat(out.pieces)
end

---Raises on what is no plain data.
---@param value any
---@param indent? string Without it, the result is one line.
---@return string
function json_writer.encode(value, indent)
  return encode(value, indent, AS_TEXT)
end

---As Python's `json.dumps` writes it, with NaN and Infinity bare, which is not strictly JSON.
---@param value any
---@param indent? string
---@return string
function json_writer.encode_for_python(value, indent)
  return encode(value, indent, AS_IN_PYTHON)
end

return json_writer
