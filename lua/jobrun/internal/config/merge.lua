-- Lays one tree over another: maps merge, anything else replaces.
local lazy = require "jobrun.internal.base.lazy"
local tree = require "jobrun.internal.data.tree"

local template_parser = lazy "jobrun.internal.config.template_parser"

local merge = {}

---Told of each key that `over` brings. `replaced` is nil where the key is new to `siblings`.
---@alias jobrun.MergeWatcher fun(path: string[], node: jobrun.Node, replaced: jobrun.Node?, siblings: string[])

---What is said of an option of one type makes no sense for another.
---@param path string[]
---@param under jobrun.Node
---@param over jobrun.Node
---@return boolean
local function redeclares_option(path, under, over)
  local old, new = under.fields.type, over.fields.type
  return #path == 2 and path[1] == "options" and old ~= nil and new ~= nil and old.value ~= new.value
end

local GIVE_NO_MAP = {}
for kind in ("env oc.env now glob latest run rank flags hydra"):gmatch("%S+") do
  GIVE_NO_MAP[kind] = true
end

---A reference, or a template such as `load` or `eval`, alone in its string.
---@param node jobrun.Node
---@return boolean
function merge.may_become_a_map(node)
  if not tree.is_template(node) then
    return false
  end
  local lone = template_parser.lone(template_parser.parse(node.value, node.source.dialect) or {})
  return lone ~= nil and not GIVE_NO_MAP[lone.kind]
end

---@param under jobrun.Node
---@param over jobrun.Node
---@param path string[]
---@param watch? jobrun.MergeWatcher
---@return jobrun.Node
local function merge_at(under, over, path, watch)
  if under == over then
    return over
  elseif under.items and over.may_be_list then
    return tree.list(over)
  elseif
    over.keys
    and not over.may_be_list
    and path[1] ~= "options"
    and path[1] ~= "hooks"
    and merge.may_become_a_map(under)
  then
    return tree.patched(under, function(editor)
      editor.root = merge.trees(editor.root, over)
    end)
  elseif not (under.keys and over.keys) or redeclares_option(path, under, over) then
    if watch then
      watch(path, over, under, {})
    end
    return over
  end
  local merged, depth = tree.copy(under), #path + 1
  merged.may_be_list = under.may_be_list and over.may_be_list
  for _, key in ipairs(over.keys) do
    local old, new = under.fields[key], over.fields[key]
    path[depth] = key
    if watch and not old then
      watch(path, new, nil, under.keys)
    end
    tree.put(merged, key, old and merge_at(old, new, path, watch) or new)
  end
  path[depth] = nil
  return merged
end

---Neither tree is changed.
---@param under jobrun.Node
---@param over jobrun.Node
---@param watch? jobrun.MergeWatcher
---@param key? string The top-level key that both are the value of.
---@return jobrun.Node
function merge.trees(under, over, watch, key)
  return merge_at(under, over, { key }, watch)
end

return merge
