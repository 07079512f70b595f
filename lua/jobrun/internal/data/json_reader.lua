-- Builds nodes from JSON text.
local encoding = require "jobrun.internal.data.encoding"
local jansson = require "jobrun.internal.c.json"
local lazy = require "jobrun.internal.base.lazy"
local limits = require "jobrun.internal.base.limits"
local null = require("jobrun.internal.data.scalar").null
local text = require "jobrun.internal.base.text"
local tree = require "jobrun.internal.data.tree"
local user_error = require "jobrun.internal.base.user_error"

local lines = lazy "jobrun.internal.data.lines"

local json_reader = {}

---@param parsed any
---@param source jobrun.Source
---@param depth integer
---@return jobrun.Node
local function to_node(parsed, source, depth)
  if type(parsed) ~= "table" then
    return { value = parsed, source = source }
  elseif parsed[1] == "null" then
    return { value = null, source = source }
  elseif depth > limits.depth then
    user_error.raise("%s: the data is %s", source.name, tree.TOO_DEEP)
  end
  local is_map = parsed[1] == "map"
  local node = is_map and tree.map { source = source } or tree.list { source = source }
  for index = 2, #parsed, is_map and 2 or 1 do
    if is_map then
      tree.put(node, parsed[index], to_node(parsed[index + 1], source, depth + 1))
    else
      node.items[index - 1] = to_node(parsed[index], source, depth + 1)
    end
  end
  return node
end

---@param line string
---@param problem string
---@return string?
local function likely_cause(line, problem)
  if text.has_curly_quotes(line) then
    return text.CURLY_QUOTES
  elseif problem:find("near '[/#]'") then
    return "JSON has no comments; YAML and Lua do"
  elseif problem:find("near '[]}]'") then
    return "JSON allows no comma after the last item"
  elseif problem:find("near '%-?Infinity'") or problem:find("near 'NaN'") then
    return "JSON has no infinity or NaN; YAML has .inf and .nan"
  elseif problem:find("too big") then
    return "an integer has at most 64 bits; quote a longer one"
  elseif problem:find("maximum parsing depth") then
    return "the data is " .. tree.TOO_DEEP
  end
  return nil
end

---@param content string UTF-8.
---@param source jobrun.Source
---@return jobrun.Node
function json_reader.read(content, source)
  if #content > limits.nodes and jansson.count_nodes(content) > limits.nodes then
    user_error.raise("%s: it has %s", source.name, tree.TOO_MANY)
  end
  local parsed, problem, line = jansson.parse(content)
  if problem and line then
    local cause = likely_cause(encoding.line(content, line), problem)
    user_error.raise("%s:%d: %s", source.name, line, cause and ("%s (%s)"):format(cause, problem) or problem)
  end
  local root = to_node(parsed, source, 1)
  source.find_lines = function()
    lines.annotate(root, content, false)
  end
  return root
end

return json_reader
