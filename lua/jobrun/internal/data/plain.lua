-- Between nodes and the plain tables that users' code sees.
local limits = require "jobrun.internal.base.limits"
local null = require("jobrun.internal.data.scalar").null
local text = require "jobrun.internal.base.text"
local tree = require "jobrun.internal.data.tree"

local plain = {}

---What a Lua table can't say of itself: the order of its keys, its nulls, and whether it is a list.
---@type table<table, jobrun.Node>
local made_from = setmetatable({}, { __mode = "k" })

---@param node jobrun.Node
---@return any
function plain.from_node(node)
  if not node.items and not node.keys then
    if node.value == null then
      return nil
    end
    return node.value
  end
  local result = {}
  for index, item in ipairs(node.items or {}) do
    result[index] = plain.from_node(item)
  end
  for key, field in pairs(node.fields or {}) do
    result[key] = plain.from_node(field)
  end
  if not node.may_be_list then
    made_from[result] = node
  end
  return result
end

local A_LIST = tree.list { source = { name = "jobrun.list", layer = 0 } }

---Marks a table as a list, so that it stays one when it is empty.
---@generic T: table
---@param items T
---@return T
function plain.list(items)
  made_from[items] = A_LIST
  return items
end

---A map whose keys are written in the order given. Those that it lacks are left out.
---@generic T: table
---@param order string[]
---@param fields T
---@return T
function plain.ordered(order, fields)
  made_from[fields] = { keys = order, fields = {}, source = A_LIST.source }
  return fields
end

---@param value table
---@param last integer
---@param count integer
---@return integer? length
---@return string? problem
local function list_length(value, last, count)
  local items = made_from[value] and made_from[value].items or {}
  while items[last + 1] and items[last + 1].value == null do
    last = last + 1
  end
  if count >= last then
    return last
  end
  for index = 1, last do
    if value[index] == nil and not (items[index] and items[index].value == null) then
      return nil,
        ("item %d is missing from a list that goes on to %d; write require('jobrun').null for a gap, or quote the keys of a map"):format(
          index,
          last
        )
    end
  end
  return last
end

---@param value table
---@param names string[]
---@return string[]
local function map_keys(value, names)
  local origin = made_from[value]
  if not (origin and origin.keys) then
    table.sort(names)
    return names
  end
  local keys, known, added = {}, {}, {}
  for _, key in ipairs(origin.keys) do
    known[key] = true
    if value[key] ~= nil or (origin.fields[key] and origin.fields[key].value == null) then
      keys[#keys + 1] = key
    end
  end
  for _, name in ipairs(names) do
    if not known[name] then
      added[#added + 1] = name
    end
  end
  table.sort(added)
  return table.move(added, 1, #added, #keys + 1, keys)
end

---Whether a table is a list or a map, and its entries in an order that every process agrees on.
---@param value table
---@param most? integer Give up past this many entries.
---@return integer|string[]|nil layout A list's length, or a map's keys.
---@return string? problem
function plain.layout(value, most)
  local names, count, last = {}, 0, 0
  for key in next, value do
    if type(key) == "string" then
      names[#names + 1] = key
    elseif math.type(key) == "integer" and key >= 1 then
      count, last = count + 1, math.max(last, key)
    else
      return nil, ("the key %s is not text; quote it"):format(text.excerpt(tostring(key)))
    end
    if most and count + #names > most then
      return nil, "it has " .. tree.TOO_MANY
    end
  end
  if count > 0 and #names > 0 then
    table.sort(names)
    return nil,
      ("it mixes list items with keys such as %s%s"):format(
        text.quote(names[1]),
        math.type(value[1]) and "; is there a decimal comma, as in 0,5?" or ""
      )
  elseif count > 0 or (#names == 0 and made_from[value] and made_from[value].items) then
    return list_length(value, last, count)
  end
  return map_keys(value, names)
end

---@class jobrun.Conversion
---@field source jobrun.Source
---@field line? integer
---@field report fun(path: string[], problem: string)
---@field has_templates? boolean
---@field takes_function? fun(path: string[]): boolean
---@field known? fun(value: table): jobrun.Node? Tables that stand for a node.

---@class jobrun.ConversionState
---@field how jobrun.Conversion
---@field path string[]
---@field done table<table, jobrun.Node|false> False while it is being converted.
---@field entries_left integer

---@type fun(state: jobrun.ConversionState, value: any): jobrun.Node
local convert

---@param state jobrun.ConversionState
---@param problem string
---@return jobrun.Node
local function refuse(state, problem)
  state.how.report(state.path, problem)
  return tree.literal(null, state.how)
end

---@param state jobrun.ConversionState
---@param value table
---@return jobrun.Node
local function convert_table(state, value)
  local path = state.path
  local depth = #path + 1
  if depth > limits.depth then
    return refuse(state, "it is " .. tree.TOO_DEEP)
  end
  local layout, problem = plain.layout(value, state.entries_left)
  if not layout then
    return refuse(state, problem or "")
  end
  local keys = type(layout) == "table" and layout or nil
  local length = keys and #keys or layout --[[@as integer]]
  local node = keys and tree.map(state.how) or tree.list(state.how)
  if keys and length == 0 and not made_from[value] then
    node.may_be_list = true
  end
  state.entries_left = state.entries_left - length * (keys and 2 or 1)
  for index = 1, length do
    path[depth] = keys and keys[index] or tostring(index)
    if not keys then
      node.items[index] = convert(state, value[index])
    elseif utf8.len(keys[index]) then
      tree.put(node, keys[index], convert(state, value[keys[index]]))
    else
      refuse(state, "the key is not UTF-8")
    end
  end
  path[depth] = nil
  return node
end

function convert(state, value)
  local how, kind = state.how, type(value)
  if value == nil or value == null then
    return tree.literal(null, how)
  elseif kind == "table" then
    if state.done[value] == false then
      return refuse(state, "it contains itself")
    elseif not state.done[value] then
      state.done[value] = false
      local known = how.known and how.known(value)
      state.done[value] = known or convert_table(state, value)
    end
    return state.done[value] --[[@as jobrun.Node]]
  elseif kind == "string" and not utf8.len(value) then
    return refuse(state, ("%s is not UTF-8 text"):format(text.quote(value)))
  elseif
    kind == "userdata"
    or kind == "thread"
    or (kind == "function" and not (how.takes_function and how.takes_function(state.path)))
  then
    return refuse(
      state,
      ("expected plain data, found a %s%s"):format(kind, kind == "function" and "; functions go under `hooks`" or "")
    )
  end
  return { value = value, source = how.source, line = how.line, is_literal = not how.has_templates or nil }
end

---What can't be data is reported, and becomes null.
---@param value any
---@param how jobrun.Conversion
---@return jobrun.Node
function plain.to_node(value, how)
  local node = convert({ how = how, path = {}, done = {}, entries_left = limits.nodes }, value)
  local problem = tree.past_limit(node)
  if problem then
    how.report({}, problem)
    return tree.literal(null, how)
  end
  return node
end

---For jobrun's own tables, which are known to be data.
---@param value any
---@param source jobrun.Source
---@return jobrun.Node
function plain.to_trusted_node(value, source)
  return plain.to_node(value, {
    source = source,
    report = function(_, problem)
      error(problem)
    end,
  })
end

return plain
