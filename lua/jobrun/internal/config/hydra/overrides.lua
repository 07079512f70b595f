-- The command line's key=value, and a sweep's values, as Hydra means them.
local declarations = require "jobrun.internal.config.declarations"
local hydra_merge = require "jobrun.internal.config.hydra.merge"
local keypath = require "jobrun.internal.data.keypath"
local limits = require "jobrun.internal.base.limits"
local merge = require "jobrun.internal.config.merge"
local overrides = require "jobrun.internal.config.overrides"
local settings = require "jobrun.internal.config.settings"
local text = require "jobrun.internal.base.text"
local value_grammar = require "jobrun.internal.config.value_grammar"

local hydra_overrides = {}

---@param root jobrun.Node
---@param key string Its list items count from 0.
---@param may_append? boolean
---@return string[] keys They count from 1.
---@return jobrun.Node? node
---@return string? problem
function hydra_overrides.locate(root, key, may_append)
  local keys = keypath.split((key:gsub("%[(%-?%d+)%]", ".%1")))
  ---@type jobrun.Node?
  local node = root
  for index, step in ipairs(keys) do
    local holder = text.quote(keypath.join(keypath.split(key), math.min(index - 1, #keypath.split(key))))
    if node and node.items then
      local number = step:find("^%-?%d+$") and math.tointeger(tonumber(step))
      if number and number < 0 then
        number = number + #node.items
      end
      if not (number and (node.items[number + 1] or may_append and number == #node.items)) then
        return keys, nil, ("%s is a list of %s, counted from 0"):format(holder, text.count(#node.items, "item"))
      end
      keys[index] = tostring(number + 1)
    elseif node and merge.may_become_a_map(node) then
      return keys,
        nil,
        ("%s is the template %s, which Hydra doesn't set keys in; override what it refers to"):format(
          holder,
          text.quote(node.value)
        )
    end
    node = node and keypath.child(node, keys[index])
  end
  return keys, node
end

---@param override jobrun.Override
---@return jobrun.Node? value
---@return string? problem
local function typed_value(override)
  local values, problem = value_grammar.read(assert(override.typed), override.source)
  if values and #values.items > 1 then
    local key, typed = text.excerpt(override.key), text.excerpt(override.typed)
    return nil,
      ("write --sweep '%s=[%s]' for a run with each, '%s=[%s]' for a list, or quote it for text"):format(
        key,
        typed,
        key,
        typed
      )
  end
  return values and (values.items[1] or { value = "", source = override.source }), problem
end

---@param context jobrun.Overriding
---@param keys string[]
---@return boolean
local function is_jobruns(context, keys)
  local declared = declarations.find(context.declarations, keys)
  if keys[1] == "name" or keys[1] == "seed" then
    return false
  end
  return settings.own_keys[keys[1]] and keys[1] ~= "network" or declared ~= nil and declared.option ~= nil
end

---@param context jobrun.Overriding
---@param override jobrun.Override
function hydra_overrides.apply(context, override)
  local origin = override --[[@as any]]
  if override.key:find("^launch%.") or #keypath.split(override.key) > limits.depth then
    return overrides.apply(context, override)
  end
  local keys, old, problem = hydra_overrides.locate(context.editor.root, override.key, override.adds)
  local translated = setmetatable({ key = keypath.join(keys) }, { __index = override })
  if keys[1] == "hydra" then
    translated.adds = true
    if override.key ~= "hydra.job.name" then
      return context.problems:warn_at(
        origin,
        override.key,
        "Hydra's own settings are dropped, so this does nothing; the run directory is --dir"
      )
    end
  end
  if not problem and override.typed and not is_jobruns(context, keys) then
    translated.value, problem = typed_value(override)
  end
  local value = translated.value
  if not problem and old and value and value.keys and merge.may_become_a_map(old) then
    problem = ("it is the template %s; override what that refers to"):format(text.quote(old.value))
  end
  if problem then
    context.problems:add_at(origin, override.key, problem)
  elseif old and old.keys and value and value.keys and not override.removes then
    local merging = { editor = context.editor, problems = context.problems, is_closed = not override.adds }
    hydra_merge.maps(merging, keys, old, value)
    table.insert(context.applied, { key = translated.key, node = value })
  else
    overrides.apply(context, translated)
  end
end

return hydra_overrides
