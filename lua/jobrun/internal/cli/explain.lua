-- show --explain: every layer that set a key, and the value that came of them.
local keypath = require "jobrun.internal.data.keypath"
local lazy = require "jobrun.internal.base.lazy"
local spelling = require "jobrun.internal.base.spelling"
local text = require "jobrun.internal.base.text"
local tree = require "jobrun.internal.data.tree"
local user_error = require "jobrun.internal.base.user_error"
local yaml_writer = require "jobrun.internal.data.yaml_writer"

local hydra_overrides = lazy "jobrun.internal.config.hydra.overrides"

local explain = {}

local LONGEST_VALUE = 200

---@param node jobrun.Node
---@return string
local function brief(node)
  return text.excerpt(yaml_writer.inline(node), LONGEST_VALUE)
end

---A pair and its halves set each other.
---@param key string
---@param variant jobrun.Variant
---@return string[]
local function related_keys(key, variant)
  for _, option in ipairs(variant.declarations.options) do
    local from = option.from
    if from and option.name == key then
      return { key, from[1], from[2] }
    elseif from and (from[1] == key or from[2] == key) then
      return { option.name, key }
    end
  end
  return { key }
end

---What one layer says of `key`, given that it set `name` to `node`.
---@param name string Empty for a whole file.
---@param node jobrun.Node
---@param key string
---@return string? name
---@return jobrun.Node? node
local function part_about(name, node, key)
  if (name .. "."):sub(1, #key + 1) == key .. "." then
    return name, node
  elseif name ~= "" and key:sub(1, #name + 1) ~= name .. "." then
    return nil
  end
  local deepest, keys, found = keypath.follow(node, keypath.split(name == "" and key or key:sub(#name + 2)))
  -- A parent that is no map replaced the key, or holds it in a template.
  if found == #keys or not deepest.keys then
    local dot = name ~= "" and found > 0 and "." or ""
    return name .. dot .. keypath.join(keys, found), deepest
  end
end

---@param run jobrun.Run
---@param typed string
---@return string
function explain.key(run, typed)
  local key, problem = typed, nil
  if run.description.dialect then
    local keys, _
    keys, _, problem = hydra_overrides.locate(run.tree, typed)
    key = keypath.join(keys)
  end
  if problem then
    user_error.raise("--explain: %s", problem)
  end
  local result, variant = keypath.get(run.tree, key), run.variant
  if not result then
    user_error.raise(
      "--explain: the job has no key %s%s",
      text.quote(key),
      spelling.key_hint(key, keypath.all(run.tree, 200000))
    )
  end
  ---@cast result jobrun.Node
  local rows, keys = {}, related_keys(key, variant)
  local function add(layer_name, layer, note)
    for _, related in ipairs(keys) do
      local name, node = part_about(layer_name, layer, related)
      if node then
        rows[#rows + 1] = { tree.where(node), ("%s = %s"):format(name == key and typed or name, brief(node)), note }
      end
    end
  end
  for _, name in ipairs(text.sorted_keys(variant.declarations.by_name)) do
    local default = variant.declarations.by_name[name].default
    if default then
      add(name, default, default.source.name ~= "default" and "(default)" or nil)
    end
  end
  for _, contribution in ipairs(run.description.contributions) do
    add("", contribution.root, contribution.choice and ("(%s)"):format(text.excerpt(contribution.choice)))
  end
  for _, setting in ipairs(variant.applied) do
    if not setting.is_choice then
      add(setting.key, setting.node, setting.node.layer and "(sweep)" or nil)
    end
  end
  if tree.layer(result) == math.maxinteger then
    add(key, result)
  end
  return ("%s = %s\n%s"):format(typed, yaml_writer.inline(result), text.columns(rows, "  "))
end

return explain
