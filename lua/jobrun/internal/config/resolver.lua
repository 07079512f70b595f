-- Turns a merged description into values: defaults, templates and option checks, each key on demand.
local keypath = require "jobrun.internal.data.keypath"
local lazy = require "jobrun.internal.base.lazy"
local null = require("jobrun.internal.data.scalar").null
local option_types = require "jobrun.internal.config.option_types"
local templates = require "jobrun.internal.config.templates"
local text = require "jobrun.internal.base.text"
local tree = require "jobrun.internal.data.tree"

local spelling = lazy "jobrun.internal.base.spelling"

local resolver = {}

local MOST_SUGGESTIONS = 2000

---One key of the description. An alias puts one node in several places, which may differ in value.
---@class jobrun.Place
---@field key string
---@field parent? jobrun.Place
---@field node? jobrun.Node As the layers left it.
---@field declared? jobrun.Declared
---@field children? table<string, jobrun.Place>
---@field content? jobrun.Node|false With its default, and its own template expanded.
---@field is_default? boolean
---@field result? jobrun.Node|false
---@field is_expanding? boolean
---@field is_resolving? boolean
local Place = {}
Place.__index = Place

---@return string
function Place:name()
  local parent = self.parent
  if parent and parent.parent then
    return parent:name() .. "." .. self.key
  end
  return self.key
end

---@class jobrun.ResolverInput
---@field job jobrun.Description
---@field problems jobrun.Problems
---@field declarations jobrun.Declarations
---@field job_options table<string, jobrun.Option>
---@field surroundings jobrun.Surroundings
---@field facts table<string, fun(resolver: jobrun.Resolver): any, string?> For ${run:...}.
---@field inputs table<string, jobrun.Node> Gets what the templates read outside the description.
---@field rank? table<string, integer> For ${rank:...}.

---A method that has no value to give returns false, and the problem is on record.
---@class jobrun.Resolver: jobrun.ResolverInput
---@field root jobrun.Place
---@field stack jobrun.Place[]
---@field depth integer
---@field text_bytes integer
---@field all_keys? string[]
local Resolver = {}
Resolver.__index = Resolver

---@param root jobrun.Node
---@param input jobrun.ResolverInput
---@return jobrun.Resolver
function resolver.new(root, input)
  local self = { stack = {}, depth = 0, text_bytes = 0 }
  for name, value in pairs(input) do
    self[name] = value
  end
  self.root = setmetatable({ key = "", node = root, declared = input.declarations.root }, Place)
  return setmetatable(self, Resolver)
end

---The nearest node that the job wrote.
---@param place jobrun.Place
---@return jobrun.Node
local function origin_of(place)
  return place.node or origin_of(assert(place.parent))
end

---@param place jobrun.Place
---@param message string
---@param node? jobrun.Node
---@return false
function Resolver:fail(place, message, node)
  self.problems:add_at(node or origin_of(place), place:name(), message)
  return false
end

---@param place jobrun.Place
---@return false
function Resolver:fail_in_cycle(place)
  local names = {}
  for _, waiting in ipairs(self.stack) do
    if (#names > 0 or waiting == place) and names[#names] ~= waiting:name() then
      names[#names + 1] = waiting:name()
    end
  end
  if #names > 12 then
    names = { names[1], names[2], names[3], "...", names[#names] }
  end
  return self:fail(
    place,
    ("the templates form a cycle: %s -> %s"):format(text.excerpt(table.concat(names, " -> "), 600), place:name())
  )
end

---Works out a field of a place once, and detects when that needs itself.
---@param place jobrun.Place
---@param field "content"|"result"
---@param work fun(self: jobrun.Resolver, place: jobrun.Place): jobrun.Node|false
---@return jobrun.Node|false
function Resolver:once(place, field, work)
  local busy = field == "content" and "is_expanding" or "is_resolving"
  if place[field] == nil then
    if place[busy] then
      return self:fail_in_cycle(place)
    end
    place[busy], self.stack[#self.stack + 1] = true, place
    place[field] = work(self, place)
    self.stack[#self.stack] = nil
  end
  return place[field]
end

---@param place jobrun.Place
---@param node jobrun.Node
---@return jobrun.Node|false
function Resolver:expanded(place, node)
  ---@type jobrun.Node|false
  local value = node
  if tree.is_template(node) then
    value = templates.expand(self, place, node)
  end
  if not (value and node.patches) then
    return value
  end
  local editor = keypath.editor(value)
  for _, patch in ipairs(node.patches) do
    patch(editor)
  end
  return editor.root
end

---@param place jobrun.Place
---@return jobrun.Node|false
function Resolver:find_content(place)
  local node = place.node and self:expanded(place, place.node)
  local declared = place.declared
  local option = declared and declared.option
  if node == false or not tree.is_absent(node or nil) then
    return node or false
  elseif option and option.default and not (node and option.optional) then
    place.is_default = true
    return self:expanded(place, option.default)
  elseif declared and not option and #declared.keys > 0 then
    return tree.map(origin_of(place))
  end
  return node or tree.literal(null, origin_of(place))
end

---@param place jobrun.Place
---@return jobrun.Node|false
function Resolver:content(place)
  return self:once(place, "content", Resolver.find_content)
end

---@param place jobrun.Place
---@param key string
---@param node? jobrun.Node
---@return jobrun.Place
local function child_of(place, key, node)
  place.children = place.children or {}
  local child = place.children[key]
  if not child then
    child = setmetatable(
      { key = key, parent = place, node = node, declared = place.declared and place.declared.children[key] },
      Place
    )
    place.children[key] = child
  end
  return child
end

---What a reference sees on its way through a place.
---@param place jobrun.Place
---@return jobrun.Node|false inside
---@return jobrun.Place holder The parent of the places inside.
function Resolver:open(place)
  local option = place.declared and place.declared.option
  if not option or option.is_own then
    return self:content(place), place
  end
  local checked = self:resolve(place)
  return checked, setmetatable({ key = place.key, parent = place.parent, node = checked or nil }, Place)
end

---@param place jobrun.Place
---@param inside jobrun.Node
---@param path string[]
---@param index integer
---@return string
function Resolver:explain_missing(place, inside, path, index)
  local name = text.quote(place:name())
  if inside.items then
    return ("%s is a list of %s, counted from 1"):format(name, text.count(#inside.items, "item"))
  elseif inside.text == "" and not inside.source.is_word then
    return ("%s is null, since nothing follows its colon at %s; indent its keys"):format(name, tree.where(inside))
  elseif not inside.keys then
    return ("%s is %s, which has no keys (from %s)"):format(name, tree.describe(inside), tree.where(inside))
  elseif path[index]:find("[", 1, true) then
    return "there is no such key; a list's first item is written list.1"
  end
  if not self.all_keys then
    self.all_keys = keypath.all(assert(self.root.node), MOST_SUGGESTIONS)
    for _, option in ipairs(self.declarations.options) do
      table.insert(self.all_keys, option.name)
    end
  end
  local wanted = (place.parent and place:name() .. "." or "") .. table.concat(path, ".", index)
  return "there is no such key" .. spelling.key_hint(wanted, self.all_keys)
end

---@param path string[]
---@param place? jobrun.Place Where the path starts; by default the root.
---@return jobrun.Place|false place
---@return string? problem Given where the key doesn't exist, and not yet on record.
function Resolver:find(path, place)
  local index = 1
  place = place or self.root
  while index <= #path do
    local inside, holder = self:open(place)
    if not inside then
      return false
    end
    local key, next_index = keypath.step(inside, path, index)
    if not key and inside.keys and holder.declared and holder.declared.children[path[index]] then
      key, next_index = path[index], index + 1
    elseif not key then
      return false, self:explain_missing(place, inside, path, index)
    end
    place, index = child_of(holder, key, keypath.child(inside, key)), next_index
  end
  return place
end

---@param name string A dotted key.
---@return jobrun.Node|false
function Resolver:get(name)
  local place = self:find(keypath.split(name))
  return place and self:resolve(place)
end

---@param place jobrun.Place
---@return integer
local function layer_of(place)
  if place.is_default or not place.node then
    return 0
  end
  return tree.layer(place.node)
end

---Its content, with the templates inside that expanded too.
---@param place jobrun.Place
---@return jobrun.Node|false
function Resolver:unchecked(place)
  local node, declared = self:content(place), place.declared
  if node and (declared and #declared.keys > 0 or node.value == nil and select(4, tree.measure(node))) then
    return self:resolve_children(place, node)
  end
  return node
end

---The height or width of a pair: from the whole or from its half, whichever was set later.
---@param pair jobrun.Option
---@param side integer
---@return jobrun.Node|false
function Resolver:side_of(pair, side)
  local whole = self:find(keypath.split(pair.name))
  local half = self:find(keypath.split(pair.from[side]))
  if not whole then
    return false
  end
  local whole_is_set = not tree.is_absent(whole.node)
  local half_may_win = half and (not whole_is_set or layer_of(half) >= layer_of(whole))
  local half_value = half and half_may_win and self:content(half)
  local winner, option = whole, pair
  local node
  if half and half_may_win and not (half_value and tree.is_absent(half_value)) then
    winner, node, option =
      half, half_value, { name = "", type = "integer", min = pair.min, max = pair.max, hint = pair.hint }
  else
    node = self:unchecked(whole)
  end
  if not node or tree.is_absent(node) then
    return node
  end
  local checked, problem = option_types.check(node, option)
  if not checked then
    return self:fail(winner, problem or "", node)
  end
  return checked.items and checked.items[side] or checked
end

---@param place jobrun.Place
---@param pair jobrun.Option
---@return jobrun.Node|false
function Resolver:pair_at(place, pair)
  local height, width = self:side_of(pair, 1), self:side_of(pair, 2)
  if not (height and width) then
    return false
  elseif tree.is_absent(height) == tree.is_absent(width) then
    return tree.is_absent(height) and height or tree.list(origin_of(place), { height, width })
  end
  local given = tree.is_absent(height) and 2 or 1
  return self:fail(
    place,
    ("%s is set and %s is not; set both"):format(pair.from[given], pair.from[3 - given]),
    given == 1 and height or width
  )
end

---@param place jobrun.Place
---@param node jobrun.Node
---@return jobrun.Node|false
function Resolver:resolve_children(place, node)
  local declared = place.declared
  local result, is_whole = tree.copy(node), true
  local function resolve_child(key, child)
    if child and not (declared and declared.children[key]) and not select(4, tree.measure(child)) then
      return child
    end
    local value = self:resolve(child_of(place, key, child))
    is_whole = is_whole and value ~= false
    return value or child or node
  end
  for index, item in ipairs(node.items or {}) do
    result.items[index] = resolve_child(tostring(index), item)
  end
  for _, key in ipairs(node.keys or {}) do
    result.fields[key] = resolve_child(key, node.fields[key])
  end
  if declared then
    for _, key in ipairs(declared.keys) do
      if declared.children[key].is_shown and not keypath.child(node, key) then
        if not node.keys then
          return self:fail(place, ("expected a map with the key '%s', found %s"):format(key, tree.describe(node)), node)
        end
        tree.put(result, key, resolve_child(key))
        result.may_be_list = nil
      end
    end
  end
  local problem = is_whole and tree.past_limit(result)
  if problem then
    self.problems:raise_at(node, place:name(), problem)
  end
  return is_whole and result
end

---@param place jobrun.Place
---@param node jobrun.Node
---@param option jobrun.Option
---@return jobrun.Node|false
function Resolver:checked(place, node, option)
  if tree.is_absent(node) then
    if option.optional then
      return node
    end
    local halves = option.from and (", or %s and %s"):format(option.from[1], option.from[2]) or ""
    local about = option.help and (" (%s)"):format(option.help) or ""
    local message = "this %s option%s has no value; set it%s in the file or on the command line%s"
    local hint = option.hint and "; " .. option.hint or ""
    return self:fail(place, message:format(option.type, about, halves, hint))
  end
  local value, problem = option_types.check(node, option)
  if value then
    return value
  end
  local written = not place.is_default and place.node
  return self:fail(place, problem or "", written or node)
end

---@param place jobrun.Place
---@return jobrun.Node|false
function Resolver:find_result(place)
  local declared = place.declared
  local option, half = declared and declared.option, declared and declared.half
  local node
  if option and option.type == "pair" then
    node = self:pair_at(place, option)
  elseif half then
    node = self:side_of(half.pair, half.side)
  else
    node = self:unchecked(place)
  end
  if node and option then
    node = self:checked(place, node, option)
  end
  if node and place.node and place.node.revise then
    return place.node.revise(node)
  end
  return node
end

---@param place jobrun.Place
---@return jobrun.Node|false
function Resolver:resolve(place)
  return self:once(place, "result", Resolver.find_result)
end

return resolver
