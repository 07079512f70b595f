-- What ${flags:KEY} gives: a map as a program's flags.
local scalar = require "jobrun.internal.data.scalar"
local text = require "jobrun.internal.base.text"
local tree = require "jobrun.internal.data.tree"

local template_flags = {}

---Not as it was written, which a resume and the other nodes no longer know.
---@param node jobrun.Node
---@return string
local function word_of(node)
  if type(node.value) == "number" then
    return scalar.format_number(node.value)
  end
  return tostring(node.value)
end

---@param name string
---@param list jobrun.Node
---@param add fun(word: string)
---@return string? problem
local function add_list(name, list, add)
  if #list.items > 0 then
    add("--" .. name)
  end
  for index, item in ipairs(list.items) do
    if item.value == nil or tree.is_absent(item) then
      return ("item %d of %s is %s, which cannot be a word"):format(index, text.quote(name), tree.describe(item))
    end
    add(word_of(item))
  end
end

---@param map jobrun.Node
---@param prefix string The keys above it, each with its dot.
---@param add fun(word: string) Gets each word.
---@return string? problem
function template_flags.each_word(map, prefix, add)
  for _, key in ipairs(map.keys) do
    local name, node = prefix .. key, map.fields[key]
    local problem
    if node.keys then
      problem = template_flags.each_word(node, name .. ".", add)
    elseif node.items then
      problem = add_list(name, node, add)
    elseif node.value == true then
      add("--" .. name)
    elseif node.value ~= false and not tree.is_absent(node) then
      add("--" .. name .. "=" .. word_of(node))
    end
    if problem then
      return problem
    end
  end
end

return template_flags
