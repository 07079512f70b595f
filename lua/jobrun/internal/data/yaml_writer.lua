-- Nodes as YAML that reads back to the same values and types, here and in YAML 1.1 readers.
local scalar = require "jobrun.internal.data.scalar"
local tree = require "jobrun.internal.data.tree"

local yaml_writer = {}

-- A longer key must be introduced with "?".
local LONGEST_SIMPLE_KEY = 1000
local LONGEST_FLOW_LIST = 8

local ESCAPES = { ['"'] = '\\"', ["\\"] = "\\\\", ["\n"] = "\\n", ["\t"] = "\\t" }
local NUMBERS = { inf = ".inf", ["-inf"] = "-.inf", nan = ".nan" }

---@param character string
---@return string
local function escape(character)
  return ESCAPES[character] or ("\\u%04X"):format(utf8.codepoint(character))
end

---@param value string
---@return string
local function format_string(value)
  if value:find("^[%a_/][%w_./+-]*$") and scalar.parse(value) == value and not value:find("^[yYnN]$") then
    return value
  end
  value = value:gsub('[%c"\\]', escape)
  if value:find("[\xC2\xE2\xEF]") then
    -- Controls, line separators, the byte-order mark and the two non-characters.
    for _, special in ipairs { "\xC2[\x80-\x9F]", "\xE2\x80[\xA8\xA9]", "\xEF\xBB\xBF", "\xEF\xBF[\xBE\xBF]" } do
      value = value:gsub(special, escape)
    end
  end
  return '"' .. value .. '"'
end

---@param node jobrun.Node
---@return string
local function format_scalar(node)
  local value = node.value
  if type(value) == "string" then
    local is_text = value:find("${", 1, true) and not tree.is_template(node)
    return (is_text and "!!str " or "") .. format_string(value)
  elseif type(value) == "number" then
    local number = scalar.format_number(value)
    -- YAML 1.1 needs the point in 1.0e-05.
    return NUMBERS[number] or (number:gsub("^(%-?%d+)e", "%1.0e"))
  end
  return type(value) == "function" and "<function>" or tostring(value)
end

---On one line.
---@param node jobrun.Node
---@return string
function yaml_writer.inline(node)
  if not node.items and not node.keys then
    return format_scalar(node)
  end
  local entries = {}
  for index, item in ipairs(node.items or {}) do
    entries[index] = yaml_writer.inline(item)
  end
  for index, key in ipairs(node.keys or {}) do
    entries[index] = format_string(key) .. ": " .. yaml_writer.inline(node.fields[key])
  end
  return (node.items and "[%s]" or "{%s}"):format(table.concat(entries, ", "))
end

---@param node jobrun.Node
---@return boolean
local function fits_a_line(node)
  if not node.items then
    return not node.keys or #node.keys == 0
  end
  local _, bytes, depth = tree.measure(node)
  return #node.items <= LONGEST_FLOW_LIST and depth == 1 and bytes < 80
end

---@param lines string[]
---@param node jobrun.Node
---@param lead string What starts the first line, where the others have the margin.
---@param margin string
local function write_block(lines, node, lead, margin)
  if fits_a_line(node) then
    lines[#lines + 1] = lead .. yaml_writer.inline(node)
    return
  end
  for index, item in ipairs(node.items or {}) do
    write_block(lines, item, (index == 1 and lead or margin) .. "- ", margin .. "  ")
  end
  for index, key in ipairs(node.keys or {}) do
    local label, field = format_string(key), node.fields[key]
    if #label > LONGEST_SIMPLE_KEY then
      label = "? " .. label .. "\n" .. margin
    end
    label = (index == 1 and lead or margin) .. label
    if fits_a_line(field) then
      lines[#lines + 1] = label .. ": " .. yaml_writer.inline(field)
    else
      lines[#lines + 1] = label .. ":"
      write_block(lines, field, margin .. "  ", margin .. "  ")
    end
  end
end

---@param node jobrun.Node
---@return string
function yaml_writer.encode(node)
  local lines = {}
  write_block(lines, node, "", "")
  return table.concat(lines, "\n") .. "\n"
end

return yaml_writer
