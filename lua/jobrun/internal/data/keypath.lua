-- Dotted keys, such as layers.2.size. List items count from 1.
local tree = require "jobrun.internal.data.tree"

local keypath = {}

---@param dotted string
---@return string[]
function keypath.split(dotted)
  local path = {}
  for key in (dotted .. "."):gmatch("([^.]*)%.") do
    path[#path + 1] = key
  end
  return path
end

---@param path string[]
---@param last? integer
---@return string
function keypath.join(path, last)
  return table.concat(path, ".", 1, last or #path)
end

---Whether two dotted keys are the same, or one is inside the other.
---@param a string
---@param b string
---@return boolean
function keypath.overlaps(a, b)
  local length = math.min(#a, #b) + 1
  return (a .. "."):sub(1, length) == (b .. "."):sub(1, length)
end

---@param node jobrun.Node
---@param key string
---@return jobrun.Node?
function keypath.child(node, key)
  if node.fields then
    return node.fields[key]
  elseif node.items and key:find("^[1-9]%d*$") then
    return node.items[tonumber(key)] or nil
  end
  return nil
end

-- A key that itself has more dots than this can't be named.
local MOST_DOTS = 8

---One step down, from `path[index]` on. A key with dots in it takes several pieces of the path.
---@param node jobrun.Node
---@param path string[]
---@param index integer
---@return string? key
---@return integer next_index
function keypath.step(node, path, index)
  for last = index, math.min(#path, index + MOST_DOTS) do
    local key = last == index and path[index] or table.concat(path, ".", index, last)
    if keypath.child(node, key) then
      return key, last + 1
    end
  end
  return nil, index
end

---Follows a path as far as the tree goes.
---@param root jobrun.Node
---@param path string[]
---@return jobrun.Node deepest
---@return string[] keys The whole path, split as the tree spells it.
---@return integer found How many of those keys exist.
function keypath.follow(root, path)
  local node, keys, index = root, {}, 1
  while index <= #path do
    local key, next_index = keypath.step(node, path, index)
    if not key then
      break
    end
    keys[#keys + 1], index = key, next_index
    node = assert(keypath.child(node, key))
  end
  local found = #keys
  return node, table.move(path, index, #path, found + 1, keys), found
end

---@param root jobrun.Node
---@param dotted string
---@return jobrun.Node?
function keypath.get(root, dotted)
  local node, keys, found = keypath.follow(root, keypath.split(dotted))
  return found == #keys and node or nil
end

---Every dotted key of a tree's maps, for suggestions.
---@param root jobrun.Node
---@param most integer
---@return string[]
function keypath.all(root, most)
  local names, nodes = { [0] = "" }, { [0] = root }
  local index = 0
  while nodes[index] and #names < most do
    for _, key in ipairs(nodes[index].keys or {}) do
      names[#names + 1] = index == 0 and key or names[index] .. "." .. key
      nodes[#names] = nodes[index].fields[key]
    end
    index = index + 1
  end
  return names
end

---Makes many changes to a tree for the cost of one copy of what they touch.
---@class jobrun.Editor
---@field root jobrun.Node
---@field private owned table<jobrun.Node, boolean>
local Editor = {}
Editor.__index = Editor

---@param root jobrun.Node
---@return jobrun.Editor
function keypath.editor(root)
  return setmetatable({ root = root, owned = {} }, Editor)
end

---@private
---@param node? jobrun.Node
---@param origin jobrun.Node
---@return jobrun.Node
function Editor:own(node, origin)
  if not (node and self.owned[node]) then
    if node and (node.keys or node.items) then
      node = tree.copy(node)
    else
      node = tree.map(origin)
    end
    self.owned[node] = true
  end
  node.size, node.may_be_list = nil, nil
  return node
end

---Maps are made where the path lacks them. List items must exist.
---@param keys string[]
---@param value jobrun.Node
function Editor:set(keys, value)
  self.root = self:own(self.root, value)
  local node = self.root
  for index, key in ipairs(keys) do
    local child = value
    if index < #keys then
      child = self:own(keypath.child(node, key), value)
    end
    if node.items then
      node.items[tonumber(key)], node.layer = child, tree.layer(value)
    else
      tree.put(node, key, child)
    end
    node = child
  end
end

---After this, what has been read from the tree may be put elsewhere in it.
function Editor:share()
  self.owned = {}
end

---@param keys string[] They exist.
function Editor:remove(keys)
  local parents, holder = table.move(keys, 1, #keys - 1, 1, {}), self.root
  for _, key in ipairs(parents) do
    holder = assert(keypath.child(holder, key))
  end
  local rest
  if holder.items then
    rest = tree.copy(holder)
    table.remove(rest.items, tonumber(keys[#keys]))
  else
    rest = tree.without(holder, { [keys[#keys]] = true })
  end
  if parents[1] then
    self:set(parents, rest)
  else
    self.root = rest
  end
end

return keypath
