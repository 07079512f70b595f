-- Warns of what is legal but seldom meant: other tools' conventions, and slips of the finger.
local keypath = require "jobrun.internal.data.keypath"
local lazy = require "jobrun.internal.base.lazy"
local tree = require "jobrun.internal.data.tree"

local spelling = lazy "jobrun.internal.base.spelling"

local lint = {}

local FOREIGN_EXTENDS = {
  "defaults",
  "_BASE_",
  "_base_",
  "__base__",
  "base",
  "base_config",
  "includes",
  "include",
  "__include__",
  "inherit_from",
}
local OWN_KEYS = { "extends", "network", "launch", "sweep", "hooks", "command", "options" }

-- Keeps the cost linear, however many keys are new.
local comparisons_left = 100000

---@param key string
---@param node jobrun.Node
---@return boolean
local function names_files(key, node)
  for _, item in ipairs(node.items or { node }) do
    local name = type(item.value) == "string" and item.value:lower() or nil
    if name and (name:find("%.ya?ml$") or name:find("%.json$") or name:find("%.py$") or name:find("%.lua$")) then
      return true
    end
    -- Hydra's entries have no extension, and may be "group: choice".
    if
      (name and key:find("^_")) or (node.items and (key == "defaults" or key == "includes") and (name or item.keys))
    then
      return true
    end
  end
  return false
end

---@param name string
---@param known string[]
---@return string?
local function slip_for(name, known)
  comparisons_left = comparisons_left - #known
  if comparisons_left <= 0 then
    return nil
  end
  for _, other in ipairs(known) do
    if spelling.is_slip(name, other) then
      return other
    end
  end
end

---@param root jobrun.Node One file's own keys.
---@param problems jobrun.Problems
---@param is_chosen? boolean It is a group's, so its keys need not end up at the top.
function lint.check_file(root, problems, is_chosen)
  for _, key in ipairs(FOREIGN_EXTENDS) do
    local node = root.fields[key]
    if node and names_files(key, node) then
      local message =
        "this key is plain data here, and loads nothing; to build on other files, list them under `extends`"
      if key == "defaults" then
        message = message .. ", or read Hydra's files with --dialect hydra"
      end
      problems:warn_at(node, key, message)
    end
  end
  if is_chosen then
    return
  end
  for _, key in ipairs { "ranks_per_node", "max_restarts", "collective_timeout", "stall_timeout" } do
    if root.fields[key] and not (root.fields.launch and keypath.get(root, "launch." .. key)) then
      problems:warn_at(root.fields[key], key, "jobrun reads this key only under `launch`")
    end
  end
  for _, key in ipairs(root.keys) do
    local meant = #key < 9 and key ~= "option" and slip_for(key, OWN_KEYS)
    if meant and not root.fields[meant] then
      problems:warn_at(root.fields[key], key, ("this key means nothing to jobrun; did you mean '%s'?"):format(meant))
    end
  end
end

---Watches a file's own keys being laid over those of its bases.
---@param root jobrun.Node
---@param problems jobrun.Problems
---@return jobrun.MergeWatcher
function lint.watch_new_keys(root, problems)
  return function(path, node, replaced, siblings)
    if replaced and replaced.keys and replaced.keys[1] and node.text == "" then
      local message =
        "nothing follows the colon, so null replaces the map from %s; indent the keys below it, or write null"
      problems:warn_at(node, keypath.join(path), message:format(tree.where(replaced)))
    end
    local meant = not replaced and slip_for(path[#path], siblings)
    local name = meant and keypath.join(path)
    if name and not keypath.get(root, name:sub(1, -#path[#path] - 1) .. meant) then
      problems:warn_at(node, name, ("the files that it extends have no such key; did you mean '%s'?"):format(meant))
    end
  end
end

---Watches one base being laid over another.
---@param later string
---@param problems jobrun.Problems
---@return jobrun.MergeWatcher
function lint.watch_shared_base(later, problems)
  return function(path, node, replaced)
    if replaced and tree.layer(node) < tree.layer(replaced) and node.value ~= replaced.value then
      local message = "this value is undone by %s, which comes later in `extends` and has the one from %s"
      problems:warn_at(replaced, keypath.join(path), message:format(later, tree.where(node)))
    end
  end
end

---@param node jobrun.Node
---@param declared jobrun.Declared
---@param prefix string
---@param problems jobrun.Problems
local function check_undeclared(node, declared, prefix, problems)
  local unset = {}
  for _, key in ipairs(declared.keys) do
    local child = node.fields[key]
    if not child then
      if not declared.children[key].is_own then
        unset[#unset + 1] = key
      end
    elseif child.keys and not declared.children[key].is_own then
      check_undeclared(child, declared.children[key], prefix .. key .. ".", problems)
    end
  end
  for _, key in ipairs(node.keys) do
    local meant = not declared.children[key] and slip_for(key, unset)
    if meant then
      problems:warn_at(
        node.fields[key],
        prefix .. key,
        ("no option has this name; did you mean '%s'?"):format(prefix .. meant)
      )
    end
  end
end

---Keys that were probably meant to set something else.
---@param root jobrun.Node
---@param declarations jobrun.Declarations
---@param problems jobrun.Problems
function lint.check_keys(root, declarations, problems)
  check_undeclared(root, declarations.root, "", problems)
  for _, key in ipairs(root.keys) do
    local node = key:find(".", 1, true) and root.fields[key]
    if node and (declarations.by_name[key] or keypath.get(root, key) ~= node) then
      problems:warn_at(node, key, "this is one key with a dot in its name, and doesn't set the nested key; nest it")
    end
  end
end

---@param node jobrun.Node
---@return boolean
local function is_written_for_hydra(node)
  local source = node.source
  if source.looks_like_hydras == nil then
    local content = "\n" .. (source.content or "")
    source.looks_like_hydras = (content:find("_target_:", 1, true) or content:find("\ndefaults:%s*[[-]")) ~= nil
  end
  return source.looks_like_hydras == true and not source.dialect
end

---@param list? jobrun.Node|false What an item is taken from, if it is a list.
---@param origin jobrun.Node What names the item.
---@param name string
---@param problems jobrun.Problems
function lint.check_item(list, origin, name, problems)
  if list and list.items and not origin.source.dialect and is_written_for_hydra(list) then
    problems:warn_at(
      origin,
      name,
      "list items count from 1 here, and from 0 in Hydra; for Hydra's way, use --dialect hydra"
    )
  end
end

---@param node jobrun.Node
---@return jobrun.Node? text The first that looks like a template.
function lint.find_template_text(node)
  if type(node.value) == "string" and node.value:find("${", 1, true) then
    return node
  end
  for _, entry in ipairs(node.items or node.keys or {}) do
    local found = lint.find_template_text(node.fields and node.fields[entry] or entry --[[@as jobrun.Node]])
    if found then
      return found
    end
  end
end

---@param node jobrun.Node
---@param path string[]
---@param problems jobrun.Problems
---@param has_command boolean
local function find_unfilled(node, path, problems, has_command)
  local depth = #path + 1
  for _, key in ipairs(node.keys) do
    local field = node.fields[key]
    path[depth] = key
    if field.value == "???" then
      problems:warn_at(field, keypath.join(path), "??? marks a value that is still to be given; here it is just text")
    elseif
      has_command
      and math.type(field.value) == "float"
      and field.value * 0 ~= 0
      and is_written_for_hydra(field)
    then
      local message = "config.json has this as text; read it with jobrun.config(), or use --dialect hydra"
      problems:warn_at(field, keypath.join(path), message)
    elseif field.keys then
      find_unfilled(field, path, problems, has_command)
    end
  end
  path[depth] = nil
end

---@param root jobrun.Node Resolved.
---@param problems jobrun.Problems
function lint.check_values(root, problems)
  find_unfilled(root, {}, problems, not tree.is_absent(root.fields.command))
end

return lint
