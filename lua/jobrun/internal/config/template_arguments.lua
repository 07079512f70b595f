-- The arguments of a template such as ${oc.select:key,[1, 2]}.
local text = require "jobrun.internal.base.text"
local tree = require "jobrun.internal.data.tree"
local value_grammar = require "jobrun.internal.config.value_grammar"

local template_arguments = {}

---Each is worked out only when it is asked for.
---@class jobrun.Arguments
---@field count integer
---@field package expansion jobrun.Expansion
---@field package nested jobrun.Parts
---@field package written jobrun.Written[]
local Arguments = {}
Arguments.__index = Arguments

---@param expansion jobrun.Expansion
---@param parts jobrun.Parts
---@return jobrun.Arguments|false
function template_arguments.read(expansion, parts)
  local pieces = {}
  for index, part in ipairs(parts) do
    pieces[index] = type(part) == "string" and part or value_grammar.mark(index)
  end
  local written, problem = value_grammar.parse(table.concat(pieces))
  if not written then
    return expansion:fail(("in the arguments of %s: %s"):format(text.quote(expansion.node.value), problem))
  end
  return setmetatable({ count = #written, expansion = expansion, nested = parts, written = written }, Arguments)
end

---@private
---@param word string
---@return jobrun.Parts
function Arguments:parts_of(word)
  local parts, at = {}, 1
  for first, index, after in word:gmatch("()" .. value_grammar.MARK .. "()") do
    if first > at then
      table.insert(parts, word:sub(at, first - 1))
    end
    table.insert(parts, self.nested[tonumber(index)])
    at = after
  end
  if at <= #word then
    table.insert(parts, word:sub(at))
  end
  return parts
end

---@private
---@param written jobrun.Written
---@return jobrun.Node|false
function Arguments:node_of(written)
  local expansion, word = self.expansion, written.word
  if word and written.is_quoted then
    local joined = expansion:join(self:parts_of(word))
    return joined and expansion:literal(joined)
  elseif word and word:find(value_grammar.MARK) then
    return expansion:value(self:parts_of(word))
  elseif word then
    local value = value_grammar.scalar(written)
    if value == nil then
      return expansion:fail(value_grammar.TOO_LARGE)
    end
    return expansion:literal(value)
  end
  local node = written.items and tree.list(expansion.node) or tree.map(expansion.node)
  for index, entry in ipairs(written.items or written.keys or {}) do
    local child = self:node_of(written.fields and written.fields[entry] or entry --[[@as jobrun.Written]])
    if not child then
      return false
    elseif node.items then
      node.items[index] = child
    else
      tree.put(node, entry --[[@as string]], child)
    end
  end
  return node
end

---@param index integer
---@return jobrun.Node|false
function Arguments:value(index)
  return self:node_of(self.written[index])
end

---@param index integer
---@return jobrun.Parts? parts Nil for a list or a map.
function Arguments:parts(index)
  local word = self.written[index].word
  return word and self:parts_of(word)
end

---@param index integer
---@return string|false
function Arguments:text(index)
  local parts = self:parts(index)
  if not parts then
    return self.expansion:fail(("argument %d must be text; quote it"):format(index))
  end
  return self.expansion:join(parts)
end

return template_arguments
