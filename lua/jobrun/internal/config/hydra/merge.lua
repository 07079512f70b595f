-- Lays one tree over another as OmegaConf does: `???` replaces nothing, and a map goes into what a reference gives just then.
local keypath = require "jobrun.internal.data.keypath"
local limits = require "jobrun.internal.base.limits"
local merge = require "jobrun.internal.config.merge"
local text = require "jobrun.internal.base.text"
local tree = require "jobrun.internal.data.tree"

local hydra_merge = {}

---@class jobrun.HydraMerging
---@field editor jobrun.Editor
---@field problems jobrun.Problems
---@field is_closed? boolean It may add no key.

---Follows plain references, which is all that can be known before the description is whole.
---@param root jobrun.Node
---@param path string[] Where the template is.
---@param node jobrun.Node
---@return jobrun.Node|false|nil target Nil if there is none; false if that can't be known.
local function target_of(root, path, node)
  for _ = 1, limits.depth do
    if not merge.may_become_a_map(node) then
      return node
    end
    local dots, name = node.value:match("^%${%s*(%.*)([%w_.-]+)%s*}$")
    if not name or #dots > #path then
      return false
    end
    path = table.move(path, 1, #dots > 0 and #path - #dots or 0, 1, {})
    local keys = keypath.split(name)
    table.move(keys, 1, #keys, #path + 1, path)
    node = root
    for _, key in ipairs(path) do
      if node.items or tree.is_template(node) then
        return false
      elseif not (node.fields and node.fields[key]) then
        return nil
      end
      node = node.fields[key]
    end
  end
  return false
end

---@param merging jobrun.HydraMerging
---@param path string[]
---@param old jobrun.Node A template.
---@param new jobrun.Node
---@return jobrun.Node old Or a copy of the map or list that it refers to.
local function dereferenced(merging, path, old, new)
  local target = target_of(merging.editor.root, path, old)
  if target == false then
    local message =
      "Hydra merges this into what %s (at %s) gives at that moment, which jobrun can't know; write that value out"
    merging.problems:add_at(new, keypath.join(path), message:format(text.quote(old.value), tree.where(old)))
  end
  if not target or target.value ~= nil then
    return old
  end
  ---@cast target jobrun.Node
  merging.editor:share()
  merging.editor:set(path, target)
  local problem = tree.past_limit(merging.editor.root)
  if problem then
    merging.problems:raise_at(new, keypath.join(path), problem)
  end
  return target
end

---@param merging jobrun.HydraMerging
---@param path string[]
---@param under jobrun.Node The map that is there.
---@param over jobrun.Node A map.
function hydra_merge.maps(merging, path, under, over)
  local depth = #path + 1
  for _, key in ipairs(over.keys) do
    local old, new = under.fields[key], over.fields[key]
    path[depth] = key
    if old and tree.is_template(old) and (new.keys or new.value == "???") then
      old = dereferenced(merging, path, old, new)
    end
    if not old and merging.is_closed then
      merging.problems:add_at(
        new,
        keypath.join(path),
        "the job has no such key; with a + in front, the override adds it"
      )
    elseif old and old.keys and new.keys then
      hydra_merge.maps(merging, path, old, new)
    elseif old and old.items and new.may_be_list then
      merging.editor:set(path, tree.list(new))
    elseif old and (old.keys and new.items or old.items and new.keys) then
      local message = "Hydra can't merge %s into %s (from %s); set it to null in between"
      merging.problems:add_at(
        new,
        keypath.join(path),
        message:format(tree.describe(new), tree.describe(old), tree.where(old))
      )
    elseif not (old and new.value == "???") then
      merging.editor:set(path, new)
    end
  end
  path[depth] = nil
end

---Neither tree is changed.
---@param under jobrun.Node
---@param over jobrun.Node
---@param problems jobrun.Problems
---@return jobrun.Node
function hydra_merge.trees(under, over, problems)
  local editor = keypath.editor(under)
  hydra_merge.maps({ editor = editor, problems = problems }, {}, under, over)
  return editor.root
end

return hydra_merge
