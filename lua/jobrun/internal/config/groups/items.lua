-- What an item of `extends` or `defaults` says, and where its file's keys go. It reads no file.
local text = require "jobrun.internal.base.text"
local tree = require "jobrun.internal.data.tree"

local items = {}

---@class jobrun.Choice
---@field node jobrun.Node Where it was made.
---@field names string[] None for null.
---@field is_list boolean

---@class jobrun.Item
---@field node jobrun.Node
---@field group string As written. A file of Hydra's that is named by its path has its folder here.
---@field public package? string What follows the @.
---@field choice jobrun.Choice
---@field is_path? boolean It names one file, and is no group to choose from.
---@field is_optional? boolean
---@field is_override? boolean
---@field is_added? boolean By the command line.

---Where a file is in its tree.
---@class jobrun.Position
---@field root string The tree's folder.
---@field group string Such as "model/norm"; empty at the root.
---@field public package string Such as "model.norm"; empty at the top of the description.

---@param node jobrun.Node
---@return boolean
local function is_name(node)
  return node.value ~= nil and node.value ~= "" and not tree.is_absent(node)
end

---@param node jobrun.Node
---@return jobrun.Choice? choice
---@return string? problem
function items.choice(node)
  local choice = { node = node, names = {}, is_list = node.items ~= nil or node.may_be_list == true }
  if tree.is_absent(node) or node.may_be_list then
    return choice
  end
  for index, name in ipairs(node.items or { node }) do
    if not is_name(name) then
      return nil, "expected a name, a list of names or null, found " .. tree.describe(name)
    elseif node.items and tree.is_template(name) then
      return nil, "a list of choices can't hold a template"
    end
    choice.names[index] = tree.word(name)
  end
  return choice
end

---@param choice jobrun.Choice
---@return string
function items.choice_text(choice)
  if choice.is_list then
    return "[" .. table.concat(choice.names, ",") .. "]"
  end
  return choice.names[1] or "null"
end

---@param written string Such as "db@backup".
---@return string name
---@return string? package
function items.split_package(written)
  local name, package = written:match("^(.-)@(.*)$")
  if package == "_here_" then
    package = ""
  end
  return name or written, package
end

---"db/engine/fast" has the folder "db/engine".
---@param path string
---@return string folder
---@return string name
function items.split_path(path)
  local folder, name = path:match("^(.*)/([^/]*)$")
  if folder == "" then
    folder = "/"
  end
  return folder or "", name or path
end

---@param node jobrun.Node A map.
---@return jobrun.Item? item
---@return string? problem
local function group_item(node)
  if #node.keys == 0 then
    return nil, 'a group item needs its group and a choice; in Lua, none is { group = require("jobrun").null }'
  elseif #node.keys > 1 and node.fields.optional then
    return nil, "write `optional group: name` in place of `optional: true`"
  elseif #node.keys > 1 then
    return nil,
      ("an item names one group, and this has %s; start each with its own -"):format(
        text.excerpt(text.series(node.keys))
      )
  end
  local written, package = items.split_package(node.keys[1])
  local choice, problem = items.choice(node.fields[node.keys[1]])
  local item = { node = node, package = package, choice = choice }
  for word in written:gmatch("%S+") do
    if item.group == "optional" then
      item.is_optional = true
    elseif item.group == "override" then
      item.is_override = true
    elseif item.group then
      return nil, ("%s can't stand before a group; only `optional` and `override` can"):format(text.quote(item.group))
    end
    item.group = word
  end
  if not choice then
    return nil, ("%s: %s"):format(text.excerpt(written), problem)
  elseif not item.group or item.group == "/" then
    return nil, "the group has no name"
  end
  return item
end

---@param node jobrun.Node
---@return jobrun.Item? item
---@return string? problem
function items.read(node)
  if node.keys then
    return group_item(node)
  elseif type(node.value) ~= "string" or node.value == "" then
    return nil, "expected `group: name`, a config's name or _self_, found " .. tree.describe(node)
  end
  local path, package = items.split_package(node.value)
  local folder, name = items.split_path(path)
  local choice = { node = node, names = { name }, is_list = false }
  return { node = node, group = folder, package = package, choice = choice, is_path = true }
end

---@param first string
---@param separator string
---@param second string
---@return string
local function joined(first, separator, second)
  if first == "" or second == "" then
    return first .. second
  end
  return first .. separator .. second
end

---@param item jobrun.Item
---@param parent jobrun.Position
---@return string group From the tree's root.
function items.group_path(item, parent)
  return item.group:match("^/(.*)$") or joined(parent.group, "/", item.group)
end

---One of a list of choices counts as a file that is named by its path.
---@param item jobrun.Item
---@param name string
---@param parent jobrun.Position
---@return jobrun.Item
function items.member(item, name, parent)
  local folder, last = items.split_path(item.group .. "/" .. name)
  local member =
    { group = folder, is_path = true, choice = { node = item.choice.node, names = { last }, is_list = false } }
  if item.package and item.package:find("_group_", 1, true) then
    member.package = "_global_." .. items.package(item, parent, "_name_")
  end
  return setmetatable(member, { __index = item })
end

---@param item jobrun.Item
---@param parent jobrun.Position
---@param name? string The choice.
---@param header? string What its file's `# @package` says.
---@return string package From the top of the description.
function items.package(item, parent, name, header)
  local package = item.package
  if not package and header and header ~= "_group_" then
    package = "_global_." .. header
  elseif not package then
    package = item.group:gsub("^/", ""):gsub("/", ".")
  elseif package:find("_group_", 1, true) then
    package = "_global_." .. package
  end
  local keywords = { _group_ = items.group_path(item, parent):gsub("/", "."), _name_ = name }
  package = package:gsub("_group_", keywords):gsub("_name_", keywords)
  package = joined(parent.package, ".", package)
  return package:match("^.*_global_.?(.*)$") or package
end

---What the command line and `override` call it: its group, with its package if that isn't the usual one.
---@param item jobrun.Item
---@param parent jobrun.Position
---@param choice jobrun.Choice
---@return string
function items.key(item, parent, choice)
  local group = items.group_path(item, parent)
  local package = items.package(item, parent, not choice.is_list and choice.names[1] or nil)
  if package == group:gsub("/", ".") then
    return group
  end
  return ("%s@%s"):format(group, package == "" and "_global_" or package)
end

---@param path string From the tree's root.
---@return boolean
function items.leaves_tree(path)
  local depth = 0
  for part in path:gmatch("[^/]+") do
    if part == ".." then
      depth = depth - 1
    elseif part ~= "." then
      depth = depth + 1
    end
    if depth < 0 then
      return true
    end
  end
  return path:find("^/") ~= nil
end

return items
