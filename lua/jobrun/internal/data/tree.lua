-- Data that remembers where it came from. A node never changes once it is shared.
local limits = require "jobrun.internal.base.limits"
local scalar = require "jobrun.internal.data.scalar"
local text = require "jobrun.internal.base.text"

local tree = {}

---A file, a word of the command line, or a table of defaults.
---@class jobrun.Source
---@field name string
---@field layer integer Later layers win.
---@field is_word? boolean It has no lines.
---@field is_data? boolean Nothing in it is a template.
---@field dialect? "hydra" Without one, it is jobrun's.
---@field content? string A file's text, once it is read.
---@field looks_like_hydras? boolean Once that has been asked.
---@field inputs? table<string, jobrun.Node> What its templates read, in place of the world outside.
---@field find_lines? fun() Gives its nodes their lines, which is put off until one is needed.

---A map has `keys` and `fields`, a list has `items`, and anything else has `value`.
---@class jobrun.Node
---@field source jobrun.Source
---@field line? integer
---@field value? any
---@field text? string How a number, boolean or null was written.
---@field is_literal? boolean A string in which `${` is no template.
---@field items? jobrun.Node[]
---@field keys? string[]
---@field fields? table<string, jobrun.Node>
---@field may_be_list? boolean Lua's `{}`.
---@field layer? integer In place of its source's.
---@field patches? (fun(editor: jobrun.Editor))[] Overrides of what a template will give.
---@field revise? fun(result: jobrun.Node): jobrun.Node Has the last word on its resolved value.
---@field size? jobrun.Size

---@class jobrun.Size
---@field nodes integer
---@field bytes integer
---@field depth integer
---@field has_templates boolean

---@param value any
---@param origin jobrun.Node|{source: jobrun.Source}
---@return jobrun.Node
function tree.literal(value, origin)
  return { value = value, source = origin.source, line = origin.line, is_literal = true }
end

---@param origin jobrun.Node|{source: jobrun.Source}
---@param items? jobrun.Node[]
---@return jobrun.Node
function tree.list(origin, items)
  return { items = items or {}, source = origin.source, line = origin.line }
end

---@param origin jobrun.Node|{source: jobrun.Source}
---@return jobrun.Node
function tree.map(origin)
  return { keys = {}, fields = {}, source = origin.source, line = origin.line }
end

---Sets a key of a map that is still being built.
---@param map jobrun.Node
---@param key string
---@param node jobrun.Node
function tree.put(map, key, node)
  if not map.fields[key] then
    map.keys[#map.keys + 1] = key
  end
  map.fields[key] = node
end

---A copy that may be changed; its children are shared.
---@param node jobrun.Node
---@return jobrun.Node
function tree.copy(node)
  local copy = {}
  for name, value in pairs(node) do
    copy[name] = value
  end
  copy.size = nil
  copy.items = node.items and table.move(node.items, 1, #node.items, 1, {})
  if node.keys then
    copy.keys, copy.fields = {}, {}
    for index, key in ipairs(node.keys) do
      copy.keys[index], copy.fields[key] = key, node.fields[key]
    end
  end
  return copy
end

---@param template jobrun.Node
---@param patch fun(editor: jobrun.Editor) Changes what it gives.
---@return jobrun.Node
function tree.patched(template, patch)
  local copy = tree.copy(template)
  copy.patches = { table.unpack(template.patches or {}) }
  table.insert(copy.patches, patch)
  return copy
end

---@param map jobrun.Node
---@param unwanted table<string, boolean>
---@return jobrun.Node
function tree.without(map, unwanted)
  local rest = tree.map(map)
  for _, key in ipairs(map.keys) do
    if not unwanted[key] then
      tree.put(rest, key, map.fields[key])
    end
  end
  return rest
end

---@param node? jobrun.Node
---@return boolean
function tree.is_absent(node)
  return node == nil or node.value == scalar.null
end

---@param node jobrun.Node
---@return boolean
function tree.is_template(node)
  return type(node.value) == "string"
    and node.value:find("${", 1, true) ~= nil
    and not (node.is_literal or node.source.is_data)
end

---Whether two trees hold the same data, in whatever order of keys.
---@param a jobrun.Node
---@param b? jobrun.Node
---@return boolean
function tree.same(a, b)
  if a == b or not b then
    return a == b
  elseif a.value ~= nil or b.value ~= nil then
    local is_equal = a.value == b.value or a.value ~= a.value and b.value ~= b.value
    return is_equal
      and (type(a.value) ~= "number" or math.type(a.value) == math.type(b.value))
      and tree.is_template(a) == tree.is_template(b)
  elseif #(a.items or a.keys) ~= #(b.items or b.keys) then
    return false
  end
  local others = b.fields or {}
  if a.items then
    others = b.items or {}
  end
  for key, child in pairs(a.items or a.fields or {}) do
    if not tree.same(child, others[key]) then
      return false
    end
  end
  return true
end

---@param node jobrun.Node
---@return integer
function tree.layer(node)
  return node.layer or node.source.layer
end

---Its size with everything that is shared written out. The cost is that of the shared form.
---@param node jobrun.Node
---@return integer nodes
---@return integer bytes
---@return integer depth
---@return boolean has_templates
function tree.measure(node)
  if not node.items and not node.keys then
    return 1, type(node.value) == "string" and #node.value or 0, 0, tree.is_template(node)
  end
  local size = node.size
  if not size then
    local nodes, bytes, depth, has_templates = 1, 0, 0, false
    for _, entry in ipairs(node.items or node.keys or {}) do
      local child = entry
      if node.fields then
        child, nodes, bytes = node.fields[entry], nodes + 1, bytes + #entry
      end
      local child_nodes, child_bytes, child_depth, child_templates = tree.measure(child --[[@as jobrun.Node]])
      nodes, bytes = nodes + child_nodes, bytes + child_bytes
      if child_depth > depth then
        depth = child_depth
      end
      has_templates = has_templates or child_templates
    end
    -- Capped, so that doubling at each level can't wrap around.
    size = {
      nodes = math.min(nodes, 1 << 40),
      bytes = math.min(bytes, 1 << 40),
      depth = depth + 1,
      has_templates = has_templates,
    }
    node.size = size
  end
  return size.nodes, size.bytes, size.depth, size.has_templates
end

tree.TOO_MANY = ("more than %d keys and values, which is the limit"):format(limits.nodes)
tree.TOO_DEEP = ("nested more than %d levels deep, which is the limit"):format(limits.depth)
tree.TOO_LONG = ("more than %d MiB of text, which is the limit"):format(limits.text_bytes >> 20)

---@param node jobrun.Node
---@return string? problem
function tree.past_limit(node)
  local nodes, bytes, depth = tree.measure(node)
  if nodes > limits.nodes then
    return "it expands to " .. tree.TOO_MANY
  elseif bytes > limits.text_bytes then
    return "it expands to " .. tree.TOO_LONG
  elseif depth > limits.depth then
    return "it is " .. tree.TOO_DEEP
  end
  return nil
end

---"file:line", as far as it is known.
---@param node jobrun.Node
---@return string
function tree.where(node)
  local source = node.source
  local find_lines = source.find_lines
  if find_lines then
    source.find_lines = nil
    find_lines()
  end
  if node.line and not source.is_word then
    return ("%s:%d"):format(source.name, node.line)
  end
  return source.name
end

---A scalar as a word: as it was written, where that is known.
---@param node jobrun.Node
---@return string
function tree.word(node)
  local value = node.value
  if node.text then
    return node.text
  elseif type(value) == "number" then
    return scalar.format_number(value)
  end
  return tostring(value)
end

---For "expected ..., found ...".
---@param node jobrun.Node
---@return string
function tree.describe(node)
  local kind = type(node.value)
  if node.items then
    return "a list of " .. text.count(#node.items, "item")
  elseif node.keys then
    return "a map"
  elseif kind == "string" then
    return "the text " .. text.quote(node.value)
  elseif kind == "function" then
    return "a function"
  elseif tree.is_absent(node) then
    return "null"
  end
  return tree.word(node)
end

return tree
