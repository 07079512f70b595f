-- Follows a description's group items to their files, as Hydra follows its defaults lists: from the last item to the
-- first, so that every `override` is known before the item that it is about.
local declarations = require "jobrun.internal.config.declarations"
local folders = require "jobrun.internal.config.groups.folders"
local fs = require "jobrun.internal.base.fs"
local items = require "jobrun.internal.config.groups.items"
local keypath = require "jobrun.internal.data.keypath"
local layers = require "jobrun.internal.config.layers"
local lazy = require "jobrun.internal.base.lazy"
local limits = require "jobrun.internal.base.limits"
local null = require("jobrun.internal.data.scalar").null
local requests = require "jobrun.internal.config.groups.requests"
local resolver = require "jobrun.internal.config.resolver"
local text = require "jobrun.internal.base.text"
local tree = require "jobrun.internal.data.tree"

local hydra_keys = lazy "jobrun.internal.config.hydra.keys"

local walk = {}

---A file that the walk has come to.
---@class jobrun.Visit: jobrun.Position
---@field file jobrun.File
---@field dialect? string Of the files that its items bring.
---@field choice? string The nearest above it, as in "model=large".
---@field is_chosen? boolean
---@field is_late? boolean A template chose it, or a file above it.

---@class jobrun.Walk
---@field job jobrun.Description
---@field reader jobrun.Reader
---@field problems jobrun.Problems
---@field requests jobrun.GroupRequests
---@field composition jobrun.Composition It is filled in.
---@field chain jobrun.File[]
---@field has_hydras_groups? boolean
---@field count integer Of the files that have a place.
local Walk = {}
Walk.__index = Walk

---@param item jobrun.Item
---@param message string
---@param node? jobrun.Node
function Walk:fail(item, message, node)
  self.problems:add_at(node or item.node, item.is_path and "defaults" or item.group, message)
end

---@param visit jobrun.Visit
---@return (jobrun.Item|jobrun.Entry)[] steps Without the overrides, which are noted.
---@return boolean has_self
function Walk:steps_of(visit)
  local steps, has_self, last_override = {}, false, nil
  for _, entry in ipairs(visit.file.entries) do
    local item, problem
    if not (entry.is_self or entry.base) then
      item, problem = items.read(entry.node)
    end
    has_self = has_self or entry.is_self or false
    if problem then
      self.problems:add_at(entry.node, entry.list, problem)
    elseif item and item.is_override and visit.is_late then
      self:fail(item, "a file that a template chose can't override a group, since the choices are made by then")
    elseif item and (item.is_override or visit.dialect and hydra_keys.is_own_group(item)) then
      last_override = item.is_override and item or last_override
      self.requests:note_override(items.key(item, visit, item.choice), item)
    elseif last_override and not entry.is_self then
      self:fail(last_override, "overrides come last in the list; move this one below " .. tree.where(entry.node))
    else
      table.insert(steps, item or entry)
    end
  end
  return steps, has_self
end

---@param visit jobrun.Visit Of a tree's first file.
---@param steps (jobrun.Item|jobrun.Entry)[]
---@param has_only_overrides boolean
function Walk:add_to_root(visit, steps, has_only_overrides)
  table.insert(self.composition.roots, visit.root)
  for _, item in ipairs(self.requests:additions(visit.root)) do
    if has_only_overrides and visit.dialect and visit.file.own.keys[1] then
      self.problems:add_at(
        visit.file.entries[1].node,
        "defaults",
        "with an added group, Hydra would lose this file's keys; add _self_"
      )
    end
    table.insert(steps, item)
  end
  if visit.dialect and not self.has_hydras_groups and folders.find(visit.root, "hydra") then
    self.has_hydras_groups = true
    for index, item in ipairs(hydra_keys.own_items(visit.file.root)) do
      table.insert(steps, index, item)
    end
  end
end

---@param visit jobrun.Visit
---@return string[]? package
function Walk:check_package(visit)
  local own, package = visit.file.own, visit.package == "" and {} or keypath.split(visit.package)
  local problem
  if
    ("." .. visit.package .. "."):find("..", 1, true) and package[1]
    or #package > limits.depth
    or package[1] == "extends"
  then
    problem = ("its keys can't go under %s; name another key, as in group@key"):format(text.quote(visit.package))
  elseif own.items and not package[1] then
    problem = "a list can't go at the top of the description; put it under a key"
  elseif own.keys and package[1] and own.fields.hooks and visit.file.path:find("%.lua$") then
    problem = ("its hooks would go under %s; start the file with `-- @package _global_`"):format(
      text.quote(visit.package)
    )
  elseif own.source.dialect then
    hydra_keys.check_file(visit.file, package, self.problems)
  end
  if problem then
    return self.problems:add_at(own, "", problem)
  end
  return package
end

---@param visit jobrun.Visit
---@return jobrun.Layer?
function Walk:layer_of(visit)
  local package, steps, has_self = self:check_package(visit), self:steps_of(visit)
  if not package then
    return nil
  end
  local has_only_overrides = #steps == 0 and #visit.file.entries > 0
  if not has_self then
    table.insert(steps, { is_self = true })
  end
  if not visit.is_chosen then
    self:add_to_root(visit, steps, has_only_overrides)
  end
  table.insert(self.chain, visit.file)
  local brought, late = {}, {}
  for index = #steps, 1, -1 do
    local step = steps[index]
    if step.is_self then
      brought[index] = { "own" }
    elseif step.base then
      brought[index] = {
        self:layer_of_base(step --[[@as jobrun.Entry]], visit),
      }
    else
      ---@cast step jobrun.Item
      local choice = self:choice_of(step, visit)
      if tree.is_template(choice.node) then
        table.insert(late, { index = index, choice = choice })
      else
        brought[index] = self:layers_of_item(step, choice, visit)
      end
    end
  end
  for _, waiting in ipairs(late) do
    brought[waiting.index] = self:layers_of_template(steps[waiting.index] --[[@as jobrun.Item]], waiting.choice, visit)
  end
  table.remove(self.chain)
  local parts = {}
  for _, some in ipairs(brought) do
    table.move(some, 1, #some, #parts + 1, parts)
  end
  return { file = visit.file, parts = parts, package = package, choice = visit.choice }
end

---@param path string
---@param node jobrun.Node The item that brings it.
function Walk:count_file(path, node)
  self.count = self.count + 1
  local problem = layers.cycle_through(self.chain, path)
  if self.count > limits.files then
    problem = layers.TOO_MANY_FILES
  end
  if problem then
    self.problems:raise_at(node, node.source.dialect and "defaults" or "extends", problem)
  end
end

---A tree starts at a file that is named by its path, unless a group's file names it, and it is in the same tree.
---@param file jobrun.File
---@param parent? jobrun.Visit
---@return jobrun.Visit
function Walk:visit_by_path(file, parent)
  local folder = fs.split(file.path)
  local visit = { file = file, root = folder, group = "", package = "", dialect = file.root.source.dialect }
  if parent then
    visit.package, visit.choice, visit.is_chosen, visit.is_late =
      parent.package, parent.choice, parent.is_chosen, parent.is_late
  end
  if parent and parent.is_chosen then
    local root, inside = fs.absolute(parent.root) .. "/", fs.absolute(folder) .. "/"
    if inside:sub(1, #root) == root then
      visit.root, visit.group = parent.root, inside:sub(#root + 1, -2)
    end
  end
  if visit.dialect or visit.is_chosen then
    local item = { node = file.root, group = "", choice = { node = file.root, names = {}, is_list = false } }
    visit.package = items.package(item, visit, (fs.stem(file.path)), folders.header(file.root, self.problems))
  end
  return visit
end

---@param entry jobrun.Entry
---@param parent jobrun.Visit
---@return jobrun.Layer?
function Walk:layer_of_base(entry, parent)
  local base = assert(entry.base)
  if not (base.has_groups or parent.is_chosen or parent.package ~= "") then
    return base.layer
  end
  self:count_file(base.path, entry.node)
  return self:layer_of(self:visit_by_path(base, parent))
end

---@param item jobrun.Item
---@param parent jobrun.Visit
---@return boolean
local function has_folder(item, parent)
  return folders.find(parent.root, items.group_path(item, parent)) ~= nil
end

---@param item jobrun.Item
---@param parent jobrun.Visit
---@return jobrun.Choice
function Walk:choice_of(item, parent)
  if item.is_path then
    return item.choice
  end
  return self.requests:choice_for(items.key(item, parent, item.choice), has_folder(item, parent)) or item.choice
end

---A template in an item sees the choices that have been made, by their groups' names.
---@param item jobrun.Item
---@param choice jobrun.Choice
---@param parent jobrun.Visit
---@return jobrun.Layer[]
function Walk:layers_of_template(item, choice, parent)
  if item.is_path and (parent.group ~= "" or item.group:find("${", 1, true)) then
    self:fail(item, "here a template can only be a group's choice; write `group: ${...}`")
    return {}
  end
  local known, name = tree.map(choice.node), " " .. item.group
  for _, group in ipairs(self.composition.groups) do
    if not group.choice.is_list then
      tree.put(known, group.key, tree.literal(group.choice.names[1] or null, choice.node))
    end
  end
  tree.put(known, name, setmetatable({ value = choice.names[1] }, { __index = choice.node }))
  local input = { job = self.job, problems = self.problems, surroundings = self.job.surroundings }
  input.declarations, input.job_options = declarations.read(nil, {}, self.problems), {}
  input.facts, input.inputs = {}, {}
  local choices = resolver.new(known, input)
  local result = choices:resolve(assert(choices:find { name } or nil))
  if result and (type(result.value) ~= "string" or result.value == "") then
    self:fail(item, "the template must give a choice's name, and gives " .. tree.describe(result), choice.node)
  elseif result then
    local late = setmetatable({ is_late = true }, { __index = parent })
    return self:layers_of_item(item, { node = result, names = { result.value }, is_list = false }, late)
  end
  return {}
end

---@param item jobrun.Item
---@param choice jobrun.Choice
---@param parent jobrun.Visit
---@return string? key Nil if the item is not to be followed.
function Walk:settle(item, choice, parent)
  local key, groups, path = items.key(item, parent, choice), self.composition.groups, items.group_path(item, parent)
  local may_be_removed = not (choice.is_list and (item.is_added or parent.dialect))
  if may_be_removed and self.requests:removes(key, choice, has_folder(item, parent)) then
    self.composition.removed[key] = true
    return nil
  elseif requests.is_hydras_own(path, parent.dialect) then
    return key
  end
  local other = groups[key]
  if other and not (choice.is_list or other.choice.is_list) then
    -- Two bases may share a file, and two nulls do no harm.
    local is_same = choice.names[1] == other.choice.names[1]
    if not (is_same and (item.node == other.item.node or not choice.names[1])) then
      local message = "this group is also at %s; to change its choice, write `override %s: NAME`, or %s=NAME without +"
      return self:fail(other.item, message:format(tree.where(item.node), key, key))
    end
  elseif not other or other.choice.is_list and not choice.is_list then
    groups[key] =
      { key = key, item = item, choice = choice, folder = fs.join(parent.root, path), dialect = parent.dialect }
    table.insert(groups, 1, groups[key])
  end
  return key
end

---@param item jobrun.Item
---@param choice jobrun.Choice
---@param parent jobrun.Visit
---@return jobrun.Layer[]
function Walk:layers_of_item(item, choice, parent)
  local key = item.is_path or self:settle(item, choice, parent)
  if not key then
    return {}
  end
  local found = {}
  for index = #choice.names, 1, -1 do
    local name, label = choice.names[index], parent.choice
    if not item.is_path then
      label = ("%s=%s"):format(key, name)
    end
    local chosen = setmetatable({ choice = { node = choice.node, names = { name } } }, { __index = item })
    local layer = self:layer_of_choice(choice.is_list and items.member(chosen, name, parent) or chosen, parent, label)
    if layer then
      layer.is_spread = true
      table.insert(found, 1, layer)
    end
  end
  return found
end

---@param item jobrun.Item With the one name that was chosen.
---@param parent jobrun.Visit
---@return string? path
function Walk:file_of(item, parent)
  local group, name, origin = items.group_path(item, parent), item.choice.names[1], item.choice.node
  local folder, relative = fs.join(parent.root, group), fs.join(group, name)
  local label = group == "" and "defaults" or group
  if items.leaves_tree(relative) then
    local message = "%s is outside %s/, where the groups are; name a file that is elsewhere by its path, in `extends`"
    return self.problems:add_at(origin, label, message:format(text.quote(relative), parent.root))
  elseif name == "???" then
    local key = items.key(item, parent, item.choice)
    local message = ("choose one with %s=NAME; %s"):format(key, folders.offer(folder, parent.dialect))
    return self.composition.unchosen:add_at(origin, label, message)
  end
  local path, problem = folders.file_of(fs.join(parent.root, relative), parent.dialect)
  if problem then
    self.problems:add_at(origin, label, problem)
  elseif path or requests.is_hydras_own(group, parent.dialect) then
    return path
  elseif item.is_optional then
    self.composition.passed_over = origin
    if origin.source.is_word then
      self.problems:warn_at(origin, label, ("there is no %s, and the group is optional"):format(text.quote(name)))
    end
  else
    local offer = folders.offer(folder == "" and "." or folder, parent.dialect, name)
    if parent.dialect and not origin.source.is_word then
      offer = offer .. " (what Python registers with Hydra is not read)"
    end
    self.problems:add_at(origin, label, ("there is no choice %s; %s"):format(text.quote(name), offer))
  end
end

---@param item jobrun.Item With the one name that was chosen.
---@param parent jobrun.Visit
---@param label? string
---@return jobrun.Layer?
function Walk:layer_of_choice(item, parent, label)
  local path = self:file_of(item, parent)
  if not path then
    return nil
  end
  self:count_file(path, item.choice.node)
  local file = layers.open(self.reader, path, { dialect = parent.dialect, is_chosen = true })
  if not file then
    return nil
  end
  return self:layer_of {
    file = file,
    root = parent.root,
    group = items.group_path(item, parent),
    package = items.package(item, parent, item.choice.names[1], folders.header(file.root, self.problems)),
    dialect = parent.dialect,
    choice = label,
    is_chosen = true,
    is_late = parent.is_late,
  }
end

---@param state table The fields of a walk, apart from `chain`.
---@param config jobrun.File
---@return jobrun.Layer?
function walk.from(state, config)
  state.chain = {}
  local self = setmetatable(state, Walk)
  return self:layer_of(self:visit_by_path(config))
end

return walk
