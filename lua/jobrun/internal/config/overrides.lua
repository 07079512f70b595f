-- Applies the command line's key=value, and a sweep's values, to a description.
local declarations = require "jobrun.internal.config.declarations"
local keypath = require "jobrun.internal.data.keypath"
local lazy = require "jobrun.internal.base.lazy"
local limits = require "jobrun.internal.base.limits"
local lint = require "jobrun.internal.config.lint"
local merge = require "jobrun.internal.config.merge"
local option_types = require "jobrun.internal.config.option_types"
local scalar = require "jobrun.internal.data.scalar"
local settings = require "jobrun.internal.config.settings"
local template_parser = require "jobrun.internal.config.template_parser"
local text = require "jobrun.internal.base.text"
local tree = require "jobrun.internal.data.tree"
local user_error = require "jobrun.internal.base.user_error"

local spelling = lazy "jobrun.internal.base.spelling"
local yaml_reader = lazy "jobrun.internal.data.yaml_reader"

local overrides = {}

local MOST_SUGGESTIONS = 200000

---@class jobrun.Override
---@field key string
---@field source jobrun.Source
---@field line? integer
---@field typed? string Its value as typed; a bare flag has none.
---@field value? jobrun.Node In place of that.
---@field adds? boolean The key need not exist.
---@field forces? boolean It is about a key, also if a group has that name.
---@field removes? boolean A value, if it has one, is what the key must hold.
---@field otherwise? string The setting that it means, if the job has no such key.
---@field gives_words? boolean Its values become a program's words.

---@class jobrun.Applied
---@field key string
---@field node jobrun.Node
---@field is_choice? boolean A file set it, which the command line chose.

---@class jobrun.Overriding
---@field editor jobrun.Editor
---@field declarations jobrun.Declarations
---@field problems jobrun.Problems
---@field applied jobrun.Applied[] What was set, in order.
---@field composition? jobrun.Composition
---@field prefix? string[] Where the editor's tree is in the description.

---Only brackets and quotes bring in YAML's syntax, so `*.tar`, `a: b` and `#1` arrive as typed.
---@param typed string
---@param source jobrun.Source
---@return jobrun.Node? node
---@return string? problem
function overrides.parse(typed, source)
  if not utf8.len(typed) then
    return nil, source.name .. ": the value is not UTF-8 text"
  elseif not typed:find("^%s*[[{'\"]") then
    local value = scalar.parse(text.trim(typed))
    return { value = type(value) == "string" and typed or value, text = typed, source = source }
  end
  local node, problem = user_error.catch(yaml_reader.read, typed, source, function() end)
  return node, problem and source.name .. problem:sub(#source.name + 1):gsub("^:%d+", "")
end

---@param node? jobrun.Node
---@return boolean
local function holds_text(node)
  if not node or type(node.value) ~= "string" or node.value == "???" then
    return false
  end
  return not (tree.is_template(node) and template_parser.lone(template_parser.parse(node.value) or {}))
end

---@param override jobrun.Override
---@param name string
---@param old? jobrun.Node
---@param declared? jobrun.Declared
---@return boolean
local function stays_text(override, name, old, declared)
  local option, typed = declared and declared.option, override.typed
  if not option then
    if name:find("^launch%.env%.") then
      return true
    end
    return not (declared and declared.half) and holds_text(old)
  elseif option.optional and typed == "null" then
    return false
  elseif option.type == "file" then
    return not (option.pick == "all" and typed and typed:find("^%["))
  end
  return option.type == "string"
end

---@param context jobrun.Overriding
---@param override jobrun.Override
---@param name string
---@param old? jobrun.Node
---@param declared? jobrun.Declared
---@return jobrun.Node?
local function value_of(context, override, name, old, declared)
  local typed, option = override.typed, declared and declared.option
  if override.value then
    local value = override.value --[[@as jobrun.Node]]
    local is_text = value.text and not tree.is_absent(value) and not declared and holds_text(old)
    if is_text and not override.source.dialect then
      return { value = value.text, source = value.source, line = value.line, layer = value.layer }
    end
    return value
  elseif not typed and option and option.type ~= "boolean" and option.type ~= "integer" and option.type ~= "number" then
    return context.problems:add_at(override --[[@as any]], name, "it needs a value")
  elseif not typed then
    if option and option.type == "boolean" or old and type(old.value) == "boolean" then
      return { value = true, source = override.source }
    end
    return { value = holds_text(old) and "1" or 1, source = override.source }
  elseif utf8.len(typed) and stays_text(override, name, old, declared) then
    return { value = typed, source = override.source }
  end
  local node, problem = overrides.parse(typed, override.source)
  return node or context.problems:add(problem or "")
end

---An undeclared key has no type to check, but its old value says what is likely.
---@param context jobrun.Overriding
---@param name string
---@param old jobrun.Node
---@param new jobrun.Node
local function warn_of_new_type(context, name, old, new)
  if
    type(new.value) == "string"
    and not tree.is_template(new)
    and type(old.value) ~= "string"
    and not tree.is_absent(old)
  then
    local hint = ""
    if old.items then
      hint = "; a list is written [1, 2]"
    elseif new.value:find("^[-+]?%d+,%d") then
      hint = "; a number has a decimal point, not a comma"
    end
    hint = hint .. option_types.sweep_hint(new)
    context.problems:warn_at(new, name, ("%s replaces %s%s"):format(tree.describe(new), tree.describe(old), hint))
  elseif old.value == nil and new.value ~= nil and not tree.is_absent(new) and not tree.is_template(new) then
    context.problems:warn_at(new, name, ("%s replaces %s"):format(tree.describe(new), tree.describe(old)))
  elseif new.items and old.value ~= nil and not tree.is_absent(old) and not tree.is_template(old) then
    local message = "%s replaces %s; for a run with each value, put a --sweep before it"
    context.problems:warn_at(new, name, message:format(tree.describe(new), tree.describe(old)))
  elseif type(old.value) == "boolean" and new.value == 0 then
    context.problems:warn_at(new, name, "the number 0 replaces a boolean, and Lua takes 0 as true; write false")
  end
end

---@param context jobrun.Overriding
---@param keys string[]
---@return string[]
local function from_root(context, keys)
  local prefix = context.prefix or {}
  return table.move(keys, 1, #keys, #prefix + 1, table.move(prefix, 1, #prefix, 1, {}))
end

---@class jobrun.Target
---@field deepest jobrun.Node The last node on the way that exists.
---@field keys string[]
---@field found integer How many of the keys exist.
---@field name string
---@field declared? jobrun.Declared
---@field is_known boolean

---@param context jobrun.Overriding
---@param key string
---@return jobrun.Target
local function locate(context, key)
  local variable = not context.prefix and key:match("^launch%.env%.(.+)$")
  local deepest, keys, found =
    keypath.follow(context.editor.root, variable and { "launch", "env", variable } or keypath.split(key))
  local path = from_root(context, keys)
  local declared = declarations.find(context.declarations, path)
  local is_users = path[1] == "command" or (path[1] == "network" and #path > 1)
  local is_known = found == #keys or declared ~= nil or (settings.own_keys[path[1]] and not is_users)
  return {
    deepest = deepest,
    keys = keys,
    found = found,
    name = keypath.join(path),
    declared = declared,
    is_known = is_known or false,
  }
end

---An item of a list that only a default holds so far.
---@param context jobrun.Overriding
---@param target jobrun.Target
local function bring_in_default(context, target)
  for last = target.found + 1, #target.keys - 1 do
    local keys = table.move(target.keys, 1, last, 1, {})
    local option = context.declarations.by_name[keypath.join(from_root(context, keys))]
    if option and option.default and target.deepest.keys then
      return context.editor:set(keys, option.default)
    end
  end
end

---@param context jobrun.Overriding
---@param override jobrun.Override
---@param target jobrun.Target
---@return string? problem
local function obstacle(context, override, target)
  local deepest, parent =
    target.deepest, text.quote(keypath.join(from_root(context, target.keys), #(context.prefix or {}) + target.found))
  if deepest.items then
    local appends = override.adds and target.keys[target.found + 1] == tostring(#deepest.items + 1)
    if appends then
      return nil
    end
    return ("%s is a list of %s, counted from 1"):format(parent, text.count(#deepest.items, "item"))
  elseif override.adds then
    return nil
  elseif not deepest.keys and not tree.is_absent(deepest) then
    return ("%s is %s, which has no keys"):format(parent, tree.describe(deepest))
  elseif target.is_known then
    return nil
  end
  local known = keypath.all(context.editor.root, MOST_SUGGESTIONS)
  if context.prefix then
    for index, key in ipairs(known) do
      known[index] = keypath.join(context.prefix) .. "." .. key
    end
  end
  for _, name in ipairs(text.sorted_keys(context.declarations.by_name)) do
    known[#known + 1] = name
  end
  local hint = context.composition and context.composition:hint(override.key) or ""
  if hint == "" then
    hint = spelling.key_hint(target.name, known)
  end
  for _, setting in ipairs(settings.launch) do
    if hint == "" and spelling.nearest(target.name, { setting.key }) then
      hint = ("; did you mean --%s?"):format((setting.key:gsub("_", "-")))
    end
  end
  if target.name == "resume" then
    hint = "; to go on with a run, write `jobrun resume DIR`"
  end
  return ("the job has no such key%s (+%s adds one)"):format(hint, text.excerpt(target.name) .. "=VALUE")
end

---The key is inside what a template will give, so it is set once that is known.
---@param context jobrun.Overriding
---@param override jobrun.Override
---@param target jobrun.Target
local function put_off(context, override, target)
  local holder = table.move(target.keys, 1, target.found, 1, {})
  local inner = setmetatable({ key = table.concat(target.keys, ".", target.found + 1) }, { __index = override })
  local node = tree.patched(target.deepest, function(editor)
    overrides.apply(
      setmetatable({ editor = editor, prefix = from_root(context, holder) }, { __index = context }),
      inner
    )
  end)
  context.editor:set(holder, node)
end

---@param context jobrun.Overriding
---@param override jobrun.Override
---@param target jobrun.Target
local function remove(context, override, target)
  local origin = override --[[@as any]]
  local old = target.deepest
  if target.found < #target.keys then
    local hint = spelling.key_hint(target.name, keypath.all(context.editor.root, MOST_SUGGESTIONS))
    return context.problems:add_at(origin, target.name, "the job sets no such key, so it can't be removed" .. hint)
  end
  local expected = override.typed and value_of(context, override, target.name, old, target.declared)
  if expected and not tree.same(expected, old) then
    local message = ("it holds %s, so it isn't removed; leave the value out"):format(tree.describe(old))
    return context.problems:add_at(origin, target.name, message)
  end
  context.editor:remove(target.keys)
end

---@param context jobrun.Overriding
---@param override jobrun.Override
function overrides.apply(context, override)
  local origin = override --[[@as any]]
  if
    ("." .. override.key .. "."):find("..", 1, true)
    or not utf8.len(override.key)
    or #keypath.split(override.key) > limits.depth
  then
    return context.problems:add_at(origin, "", text.quote(override.key) .. " is no key")
  end
  local whole, side = override.key:match("^(.*)%.([12])$")
  local pair = not context.prefix and context.declarations.by_name[whole]
  local name = override.key
  if pair and pair.from and not (keypath.get(context.editor.root, whole) or {}).items then
    name = pair.from[tonumber(side)] or name
  end
  local target = locate(context, name)
  if not target.is_known and override.key:find("-", 1, true) and not (override.adds and override.source.dialect) then
    local respelled = locate(context, (override.key:gsub("%-", "_")))
    if respelled.is_known then
      target = respelled
    end
  end
  if target.found < #target.keys then
    bring_in_default(context, target)
    target = locate(context, keypath.join(target.keys))
  end
  local old = target.found == #target.keys and target.deepest or nil
  if not old and tree.is_template(target.deepest) and target.found > 0 then
    return put_off(context, override, target)
  elseif override.removes then
    return remove(context, override, target)
  end
  local problem = not old and obstacle(context, override, target)
  if problem then
    return context.problems:add_at(origin, target.name, problem)
  end
  local value = value_of(context, override, target.name, old, target.declared)
  if
    value
    and value.keys
    and #value.keys > 0
    and old
    and (old.keys or merge.may_become_a_map(old))
    and not override.value
  then
    for _, key in ipairs(value.keys) do
      overrides.apply(context, {
        key = keypath.join(target.keys) .. "." .. key,
        value = value.fields[key],
        source = override.source,
        adds = override.adds,
      })
    end
  elseif value then
    if old and not target.declared then
      warn_of_new_type(context, target.name, old, value)
    end
    local holder = context.editor.root
    for index = 1, target.found do
      lint.check_item(holder, origin, target.name, context.problems)
      holder = assert(keypath.child(holder, target.keys[index]))
    end
    context.editor:set(target.keys, value)
    table.insert(context.applied, { key = target.name, node = value })
  end
end

return overrides
