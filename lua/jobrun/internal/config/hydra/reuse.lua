-- Hydra puts the maps and lists of a file into the top of the config without copying them. What is merged into them
-- afterwards changes the file too, which shows if it is used a second time. jobrun refuses that.
local keypath = require "jobrun.internal.data.keypath"
local merge = require "jobrun.internal.config.merge"
local tree = require "jobrun.internal.data.tree"

local reuse = {}

---@alias jobrun.Uncopied {path: string[], node: jobrun.Node}[]

---@param found jobrun.Uncopied
---@param path string[]
---@param under? jobrun.Node
---@param over jobrun.Node
local function collect(found, path, under, over)
  for _, key in ipairs(over.keys) do
    local old, new = under and under.fields[key], over.fields[key]
    table.insert(path, key)
    if new.value == nil and (not old or old.value ~= nil) then
      table.insert(found, { path = { table.unpack(path) }, node = new })
    elseif new.keys and old and old.keys then
      collect(found, path, old, new)
    end
    table.remove(path)
  end
end

---Call it before the layer's own keys are laid over `merged`.
---@param uncopied table<string, jobrun.Uncopied> By file. It gets this one's.
---@param merged? jobrun.Node
---@param layer jobrun.Layer
---@param problems jobrun.Problems
function reuse.check(uncopied, merged, layer, problems)
  local file, is_at_top = layer.file, not (layer.package and layer.package[1])
  local parts = uncopied[file.real] or {}
  for _, part in ipairs(parts) do
    local now, _, depth = keypath.follow(merged or file.own, part.path)
    if depth == #part.path and now.value == nil then
      local ours = part.node
      if is_at_top and now.keys and ours.keys then
        ours = merge.trees(now, ours)
      end
      if not tree.same(now, ours) then
        local message = "this file is used twice, and Hydra would carry what was merged into this key meanwhile into "
          .. "its second use; use the file once, or a copy of it"
        problems:add_at(part.node, keypath.join(part.path), message)
      end
    end
  end
  if is_at_top then
    collect(parts, {}, merged, file.own)
    uncopied[file.real] = parts
  end
end

return reuse
