-- Values as Python's str() writes them, which is how OmegaConf puts them into a text.
local scalar = require "jobrun.internal.data.scalar"

local python_text = {}

local WORDS = { [true] = "True", [false] = "False", [scalar.null] = "None" }

---@param number number
---@return string
local function of_number(number)
  local written = scalar.format_number(number)
  if math.type(number) == "integer" or written:find("n") then
    return written
  end
  -- Python turns to an exponent at 1e16, and C at as many digits as it is asked for.
  local size = math.abs(number)
  if size >= 1e15 and size < 1e16 and written:find("e") then
    return ("%.0f.0"):format(number)
  elseif size >= 1e16 and not written:find("e") then
    return (("%.16e"):format(number):gsub(",", "."))
  end
  return written
end

---OmegaConf writes the templates in a list unresolved, so one whose items came from templates has no known text.
---@param node jobrun.Node
---@return string?
local function of_item(node)
  if node.is_literal then
    return nil
  elseif type(node.value) ~= "string" then
    return python_text.of(node)
  elseif not node.value:find("[%c'\\\128-\255]") then
    return "'" .. node.value .. "'"
  end
end

---@param node jobrun.Node
---@return string? text Nil for a map, and for a list that holds more than plain words and numbers.
function python_text.of(node)
  if type(node.value) == "number" then
    return of_number(node.value)
  elseif node.value ~= nil then
    return WORDS[node.value] or node.value
  elseif node.keys then
    return nil
  end
  local words = {}
  for index, item in ipairs(node.items) do
    words[index] = item.value ~= nil and of_item(item)
    if not words[index] then
      return nil
    end
  end
  return "[" .. table.concat(words, ", ") .. "]"
end

return python_text
