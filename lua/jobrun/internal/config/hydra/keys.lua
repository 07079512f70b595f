-- The keys and groups that Hydra keeps for itself, and those of a Hydra tree that jobrun would take for its own.
local keypath = require "jobrun.internal.data.keypath"
local null = require("jobrun.internal.data.scalar").null
local text = require "jobrun.internal.base.text"
local tree = require "jobrun.internal.data.tree"

local hydra_keys = {}

-- In the order in which Hydra merges them, before the user's files.
local OWN_GROUPS =
  { "output", "launcher", "sweeper", "help", "hydra_help", "hydra_logging", "job_logging", "callbacks", "env" }

---Their files are read if the tree has them, since one with `# @package _global_` sets the job's keys too.
---@param origin jobrun.Node
---@return jobrun.Item[]
function hydra_keys.own_items(origin)
  local own = {}
  for index, name in ipairs(OWN_GROUPS) do
    local choice = { node = tree.literal(null, origin), names = {}, is_list = false }
    own[index] = { node = origin, group = "/hydra/" .. name, package = "_global_.hydra." .. name, choice = choice }
  end
  return own
end

---Before Hydra 1.2, such an item needed no `override`.
---@param item jobrun.Item
---@return boolean
function hydra_keys.is_own_group(item)
  for _, name in ipairs(OWN_GROUPS) do
    if item.group == "hydra/" .. name and not item.is_path then
      return true
    end
  end
  return false
end

---jobrun keeps these keys out of a job's values. So they may only stand in a file that was plainly written for it.
---@param file jobrun.File
---@param package string[]
---@param problems jobrun.Problems
function hydra_keys.check_file(file, package, problems)
  local fields = file.own.fields or {}
  local is_for_jobrun = file.path:find("%.lua$") or keypath.get(file.root, "launch.dialect")
  if is_for_jobrun or file.root.keys and file.root.fields.extends and not fields.extends then
    return
  elseif package[1] then
    fields = { [package[1]] = file.own }
  end
  for _, key in ipairs { "extends", "hooks", "options", "sweep" } do
    if fields[key] and (key ~= "hooks" or fields[key].keys) then
      local message =
        "jobrun would take this key of Hydra's tree for its own; rename it, or move it to a file that `extends` the tree"
      problems:add_at(fields[key], key, message)
    end
  end
end

---@param merged jobrun.Node
---@param passed_over jobrun.Node An optional choice that has no file.
---@param problems jobrun.Problems
function hydra_keys.check_search_path(merged, passed_over, problems)
  local path = keypath.get(merged, "hydra.searchpath")
  if path and path.items and path.items[1] then
    local message =
      "Hydra might find the optional choice at %s there, and jobrun doesn't look; link its file into the tree"
    problems:add_at(path, "hydra.searchpath", message:format(tree.where(passed_over)))
  end
end

---jobrun gives these keys a type, and `name` a default. The program must not get another value than Hydra's.
---@param resolver jobrun.Resolver It has resolved everything.
---@param problems jobrun.Problems
function hydra_keys.check_values(resolver, problems)
  for key, wanted in pairs { name = "text", seed = "an integer or null", network = "text" } do
    local place = resolver:find { key }
    local written = place and place.node and resolver:content(place)
    if place and place.node and written and (place.is_default or not tree.same(written, place.result or nil)) then
      local found = place.is_default and "null" or tree.describe(written)
      local message = "jobrun reads this key too, and needs %s, but found %s; set it, as in %s"
      local example = key == "seed" and "seed=1" or text.shell_word(key .. '="a"')
      problems:add_at(place.node, key, message:format(wanted, found, example))
    end
  end
end

---Where `seed` stays null for the program, the ranks still need one.
---@param resolved jobrun.Node
---@param drawn integer
---@return jobrun.Node
function hydra_keys.with_fallback_seed(resolved, drawn)
  local seed = resolved.fields.seed
  if not (tree.is_absent(seed) and tree.is_absent(keypath.get(resolved, "launch.fallback_seed"))) then
    return resolved
  end
  local editor = keypath.editor(resolved)
  editor:set({ "launch", "fallback_seed" }, tree.literal(drawn, seed or resolved))
  return editor.root
end

return hydra_keys
