-- Builds nodes from libyaml's events, in the dialect of docs/yaml.md. No tag runs anything.
local encoding = require "jobrun.internal.data.encoding"
local lazy = require "jobrun.internal.base.lazy"
local libyaml = require "jobrun.internal.c.yaml"
local limits = require "jobrun.internal.base.limits"
local scalar = require "jobrun.internal.data.scalar"
local text = require "jobrun.internal.base.text"
local tree = require "jobrun.internal.data.tree"
local user_error = require "jobrun.internal.base.user_error"

local hydra_scalar = lazy "jobrun.internal.data.hydra_scalar"

local yaml_reader = {}

local MOST_TAGS_NAMED = 5
local MOST_DIRECTIVES = 1000
local CORE = "tag:yaml.org,2002:"
local ORDERED_DICT = CORE .. "python/object/apply:collections.OrderedDict"

---@alias jobrun.Warn fun(topic: string, message: string)

---@class jobrun.YamlReading
---@field content string
---@field source jobrun.Source
---@field warn jobrun.Warn
---@field next_event fun(): string, integer, any, any, any, any
---@field parse fun(text: string): any Says what unquoted text means.
---@field anchors table<string, jobrun.Node|false> False while its node is open.
---@field tags table Those that were warned of, as a list and as a set.
---@field merged integer Keys that `<<` has copied.

---@param reading jobrun.YamlReading
---@param line integer
---@param problem string
local function refuse(reading, line, problem)
  user_error.raise("%s:%d: %s", reading.source.name, line, problem)
end

---What people usually did, when libyaml stumbles on this line.
---@param line string
---@param problem string
---@return string?
local function likely_cause(line, problem)
  if line:find("^[ -]*\t") or problem:find("a tab character") then
    return "a tab is used to indent; YAML needs spaces"
  elseif text.has_curly_quotes(line) then
    return text.CURLY_QUOTES
  elseif line:find("\xC2\xA0", 1, true) then
    return "the line has a no-break space; type a plain one"
  elseif line:find("^```") then
    return "that is a Markdown fence; remove it"
  elseif line:find("${", 1, true) then
    return "quote a template that has ': ' in it, or stands inside [...] or {...}"
  elseif problem:find("alphabetic or numeric") and line:find("*", 1, true) then
    return "quote a pattern that starts with *"
  elseif problem:find("escape") or problem:find("hexdecimal") then
    return "a backslash is plain text only in single quotes"
  end
end

---@param reading jobrun.YamlReading
---@param line integer
---@param problem string
---@param context? string
---@param context_line integer
---@param offset? integer
local function refuse_syntax(reading, line, problem, context, context_line, offset)
  line = offset and encoding.line_at(reading.content, offset + 1) or line
  local cause = likely_cause(encoding.line(reading.content, line), problem)
  if not cause and context then
    cause = likely_cause(encoding.line(reading.content, context_line), problem)
  end
  if not cause and encoding.line(reading.content, math.max(line - 1, 1)):find(":\xC2\xA0") then
    cause = "the line before has a no-break space; type a plain one"
  end
  local message = problem
  if context then
    message = ("%s, %s that starts on line %d"):format(problem, context, context_line)
  end
  if cause then
    message = ("%s (%s)"):format(cause, message)
  end
  refuse(reading, line, message)
end

---@param reading jobrun.YamlReading
---@param line integer
---@param tag string
local function warn_of_tag(reading, line, tag)
  if reading.tags[tag] or #reading.tags == MOST_TAGS_NAMED then
    return
  end
  reading.tags[tag], reading.tags[#reading.tags + 1] = true, tag
  local shown = text.excerpt(tag:sub(1, #CORE) == CORE and "!!" .. tag:sub(#CORE + 1) or tag)
  if reading.source.dialect then
    refuse(reading, line, ("the tag %s makes no plain data in Hydra; remove it"):format(shown))
  end
  reading.warn(
    tag,
    ("%s:%d: the tag %s is ignored: its value is read as plain data"):format(reading.source.name, line, shown)
  )
end

---@type table<string, fun(value: any): any>
local CORE_TAGS = {
  [CORE .. "int"] = function(value)
    return math.type(value) == "integer" and value or nil
  end,
  [CORE .. "float"] = function(value)
    return type(value) == "number" and value * 1.0 or nil
  end,
  [CORE .. "bool"] = function(value)
    if type(value) == "boolean" then
      return value
    end
  end,
  [CORE .. "null"] = function(value)
    return value == scalar.null and value or nil
  end,
}

---@param reading jobrun.YamlReading
---@param line integer
---@param tag? string
---@param written string
---@param is_plain boolean
---@return jobrun.Node
local function read_scalar(reading, line, tag, written, is_plain)
  ---@type jobrun.Node
  local node = { value = written, source = reading.source, line = line }
  if tag == CORE .. "str" then
    node.is_literal = not reading.source.dialect
  elseif tag and CORE_TAGS[tag] then
    node.value, node.text = CORE_TAGS[tag](reading.parse(written)), written
    if node.value == nil then
      refuse(reading, line, ("%s does not fit its tag !!%s"):format(text.quote(written), tag:sub(#CORE + 1)))
    end
  elseif tag and (tag ~= "!" or reading.source.dialect) then
    warn_of_tag(reading, line, tag)
  elseif is_plain and not tag then
    node.value = reading.parse(written)
    if node.value == nil then
      refuse(
        reading,
        line,
        ("the integer %s is too large; write it as a float, or quote it"):format(text.excerpt(written))
      )
    elseif node.value ~= written then
      node.text = written
    elseif written:byte() == 0xE2 and text.has_curly_quotes(written:sub(1, 3)) then
      local place = ("%s:%d"):format(reading.source.name, line)
      reading.warn(
        "curly quotes",
        ("%s: the quotes are part of the text %s: %s"):format(place, text.excerpt(written), text.CURLY_QUOTES)
      )
    elseif written:find("^\xC2\xA0") then
      reading.warn(
        "no-break space",
        ("%s:%d: a no-break space is text, and doesn't indent"):format(reading.source.name, line)
      )
    end
  end
  return node
end

---PyYAML writes an OrderedDict as a list that holds a list of pairs.
---@param list jobrun.Node
---@return jobrun.Node?
local function as_ordered_dict(list)
  local entries
  if #list.items == 0 then
    entries = {}
  elseif #list.items == 1 then
    entries = list.items[1].items
  end
  if not entries then
    return nil
  end
  local map = tree.map(list)
  for _, entry in ipairs(entries) do
    if not entry.items or #entry.items ~= 2 or entry.items[1].value == nil then
      return nil
    end
    tree.put(map, tree.word(entry.items[1]), entry.items[2])
  end
  return map
end

---The map's own keys win over merged ones, and earlier merged maps over later.
---@param reading jobrun.YamlReading
---@param map jobrun.Node
---@param merged jobrun.Node
---@param line integer
local function merge_into(reading, map, merged, line)
  for _, other in ipairs(merged.items or { merged }) do
    if not other.keys then
      refuse(reading, line, "<< needs a map or a list of maps, found " .. tree.describe(other))
    end
    reading.merged = reading.merged + 2 * #other.keys + 1
    if reading.merged > limits.nodes then
      refuse(reading, line, "<< expands to " .. tree.TOO_MANY)
    end
    for _, key in ipairs(other.keys) do
      tree.put(map, key, map.fields[key] or other.fields[key])
    end
  end
end

---@type fun(reading: jobrun.YamlReading, depth: integer): jobrun.Node?, boolean?
local read_node

---@param reading jobrun.YamlReading
---@param map jobrun.Node
---@param depth integer
local function read_fields(reading, map, depth)
  local lines = {}
  while true do
    local key, is_bare = read_node(reading, depth)
    if not key then
      return
    end
    local line = key.line or 0
    if key.value == nil then
      refuse(reading, line, "a key must be a scalar, found " .. tree.describe(key))
    elseif reading.source.dialect and type(key.value) ~= "string" then
      refuse(
        reading,
        line,
        ("the key %s is not text in Hydra, as every key here must be; quote it"):format(tree.word(key))
      )
    end
    local name, value = tree.word(key), assert(read_node(reading, depth))
    if name == "<<" and is_bare then
      merge_into(reading, map, value, line)
    else
      if lines[name] then
        local message = ("%s:%d: %s is also set on line %d; the last one counts"):format(
          reading.source.name,
          line,
          text.quote(name),
          lines[name]
        )
        reading.warn(message, message)
      end
      -- A block starts on the line after its key, and people look for the key.
      if value.value == nil and not value.size then
        value.line = line
      end
      lines[name] = line
      tree.put(map, name, value)
    end
  end
end

---@param reading jobrun.YamlReading
---@param kind string
---@param line integer
---@param tag? string
---@param depth integer
---@return jobrun.Node
local function read_collection(reading, kind, line, tag, depth)
  if depth > limits.depth then
    refuse(reading, line, "the data is " .. tree.TOO_DEEP)
  elseif tag and (CORE_TAGS[tag] or tag == CORE .. "str") then
    refuse(reading, line, ("a %s does not fit the tag !!%s"):format(kind, tag:sub(#CORE + 1)))
  end
  local origin = { source = reading.source, line = line }
  local node = kind == "map" and tree.map(origin) or tree.list(origin)
  if kind == "map" then
    read_fields(reading, node, depth)
  else
    repeat
      local item = read_node(reading, depth)
      node.items[#node.items + 1] = item
    until not item
  end
  local dict = tag == ORDERED_DICT and kind == "list" and as_ordered_dict(node)
  if tag and not dict and tag ~= "!" and tag ~= CORE .. "map" and tag ~= CORE .. "seq" then
    warn_of_tag(reading, line, tag)
  end
  return dict or node
end

---@param reading jobrun.YamlReading
---@param line integer
---@param anchor string
---@return jobrun.Node
local function read_alias(reading, line, anchor)
  local node = reading.anchors[anchor]
  if not node then
    local problem = "no anchor &%s comes before this alias"
    if node == false then
      problem = "the alias *%s is inside its own anchor, which is a cycle"
    end
    refuse(reading, line, problem:format(text.excerpt(anchor)))
  end
  ---@cast node jobrun.Node
  local problem = tree.past_limit(node)
  if problem then
    refuse(reading, line, ("the alias *%s: %s"):format(text.excerpt(anchor), problem))
  end
  return node
end

-- Returns nothing at the end of a collection.
function read_node(reading, depth)
  local kind, line, anchor, tag, value, is_plain = reading.next_event()
  local node
  if kind == "scalar" then
    node = read_scalar(reading, line, tag, value, is_plain)
  elseif kind == "alias" then
    return read_alias(reading, line, anchor)
  elseif kind == "close" or kind == "finish" then
    return nil
  elseif kind == "error" then
    refuse_syntax(reading, line, anchor, tag, value, is_plain)
  elseif kind == "document" then
    if depth < 0 then
      refuse(reading, line, "a second document starts here; a file holds one")
    end
    return read_node(reading, depth)
  else
    if anchor then
      reading.anchors[anchor] = false
    end
    node = read_collection(reading, kind, line, tag, depth + 1)
  end
  -- An anchor of the same name inside this node is the later one.
  if anchor and (kind == "scalar" or not reading.anchors[anchor]) then
    reading.anchors[anchor] = node
  end
  return node, is_plain and not tag
end

---@param content string UTF-8.
---@param source jobrun.Source
---@param warn jobrun.Warn
---@return jobrun.Node
function yaml_reader.read(content, source, warn)
  -- libyaml compares each with all before it.
  if content:find("%TAG", 1, true) and select(2, content:gsub("%%TAG", "", MOST_DIRECTIVES + 1)) > MOST_DIRECTIVES then
    user_error.raise("%s: it has more than %d %%TAG directives, which is the limit", source.name, MOST_DIRECTIVES)
  elseif #content > limits.nodes and libyaml.has_more_nodes(content, limits.nodes, limits.depth) then
    user_error.raise("%s: it has %s", source.name, tree.TOO_MANY)
  end
  ---@type jobrun.YamlReading
  local reading = {
    content = content,
    source = source,
    warn = warn,
    next_event = libyaml.events(content),
    parse = source.dialect and hydra_scalar.parse or scalar.parse,
    anchors = {},
    tags = {},
    merged = 0,
  }
  local root = read_node(reading, 0) or tree.literal(scalar.null, { source = source })
  read_node(reading, -1)
  local problem = tree.past_limit(root)
  if problem then
    user_error.raise("%s: with its aliases written out, %s", source.name, problem)
  end
  return root
end

return yaml_reader
