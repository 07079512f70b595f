-- What the command line, a sweep and `override` items ask of the groups, and whether each found its item.
local folders = require "jobrun.internal.config.groups.folders"
local items = require "jobrun.internal.config.groups.items"
local spelling = require "jobrun.internal.base.spelling"
local text = require "jobrun.internal.base.text"
local tree = require "jobrun.internal.data.tree"
local value_grammar = require "jobrun.internal.config.value_grammar"

local requests = {}

---@class jobrun.GroupRequests
---@field taken table<jobrun.Override, true> Those that were about a group. The rest set keys.
---@field package problems jobrun.Problems
---@field package dialect? string
---@field package candidates jobrun.Override[]
---@field package by_key table<string, jobrun.Override[]> Without the additions.
---@field package overriding {key: string, item: jobrun.Item, is_used: boolean?}[] Also by key.
local Requests = {}
Requests.__index = Requests

---A map is merged into the key, and ++key=value always means the key.
---@param override jobrun.Override
---@return boolean
function requests.may_choose(override)
  local is_map = (override.typed or ""):find("^%s*{") or override.value and override.value.keys
  return not (is_map or override.forces or override.key:find("^launch%."))
end

---@param override jobrun.Override
---@return jobrun.Choice? choice
---@return string? problem
function requests.choice_of(override)
  if override.value then
    return items.choice(override.value)
  end
  local values, problem = value_grammar.read(override.typed or "", override.source)
  if not values then
    return nil, problem
  elseif #values.items == 0 then
    return nil, "it needs a choice, or null for none"
  elseif #values.items > 1 then
    local key, typed = text.excerpt(override.key), text.excerpt(override.typed)
    return nil,
      ("write --sweep '%s=[%s]' for a run with each, or '%s=[%s]' for all at once"):format(key, typed, key, typed)
  end
  return items.choice(values.items[1])
end

---Hydra's own settings, which have no place in a job.
---@param group string
---@param dialect? string
---@return boolean
function requests.is_hydras_own(group, dialect)
  return dialect ~= nil and group:find("^hydra/") ~= nil
end

---@param overrides jobrun.Override[]
---@param dialect? string
---@param problems jobrun.Problems
---@return jobrun.GroupRequests
function requests.new(overrides, dialect, problems)
  local self = { taken = {}, problems = problems, dialect = dialect, candidates = {}, by_key = {}, overriding = {} }
  for _, override in ipairs(overrides) do
    if requests.may_choose(override) then
      table.insert(self.candidates, override)
      if not override.adds then
        self.by_key[override.key] = self.by_key[override.key] or {}
        table.insert(self.by_key[override.key], override)
      end
    end
  end
  return setmetatable(self, Requests)
end

---@private
---@param override jobrun.Override
---@return jobrun.Choice?
function Requests:take(override)
  self.taken[override] = true
  local choice, problem = requests.choice_of(override)
  return choice or self.problems:add_at(override --[[@as any]], override.key, problem or "")
end

---@param root string
---@return jobrun.Item[] items For each +group=name whose group is in this tree, and was in no other.
function Requests:additions(root)
  local added = {}
  for _, override in ipairs(self.candidates) do
    local group, package = items.split_package(override.key)
    local folder = override.adds and not self.taken[override] and folders.find(root, group)
    -- Beside a jobrun config there may as well be a folder of data with a key's name.
    local choice = folder and (self.dialect or folders.choices(folder, nil, 1)[1]) and self:take(override)
    if choice then
      table.insert(added, { node = choice.node, group = group, package = package, choice = choice, is_added = true })
    end
  end
  return added
end

---The first to be noted wins.
---@param key string
---@param item jobrun.Item
function Requests:note_override(key, item)
  if not self.overriding[key] then
    self.overriding[key] = { key = key, item = item }
    table.insert(self.overriding, self.overriding[key])
  end
end

---@param key string
---@param has_folder boolean Without one, Hydra takes the command line's word for a key's.
---@return jobrun.Choice? choice Nil if the item's own stands.
function Requests:choice_for(key, has_folder)
  local overriding, choice = self.overriding[key], nil
  if overriding then
    overriding.is_used, choice = true, overriding.item.choice
  end
  for _, override in ipairs(self.by_key[key] or {}) do
    if not override.removes and (has_folder or not self.dialect) then
      choice = self:take(override)
        or {
          node = override --[[@as any]],
          names = {},
          is_list = false,
        }
    end
  end
  return choice
end

---@param key string
---@param choice jobrun.Choice
---@param has_folder boolean
---@return boolean
function Requests:removes(key, choice, has_folder)
  local is_removed = false
  for _, override in ipairs(self.by_key[key] or {}) do
    local fits = not override.typed or override.typed == items.choice_text(choice)
    if override.removes and fits and (has_folder or not self.dialect) then
      self.taken[override], is_removed = true, true
    end
  end
  return is_removed
end

---@param key string
---@param groups jobrun.Group[]
---@return string hint
function requests.hint(key, groups)
  local group, same_group, keys = items.split_package(key), {}, {}
  for index, known in ipairs(groups) do
    keys[index] = known.key
    if items.split_package(known.key) == group then
      table.insert(same_group, text.quote(known.key))
    end
  end
  if same_group[1] then
    return ("; did you mean %s?"):format(text.series(same_group, "or"))
  end
  return spelling.hint(key, keys)
end

---@private
---@param override jobrun.Override No item has taken it.
---@param composition jobrun.Composition
---@return string? problem Nil if it may be about a key.
function Requests:problem_of(override, composition)
  local key, group = override.key, composition.groups[override.key]
  local is_about_a_group = self.dialect and composition:folder_of(key)
  if override.removes and group and group.choice.is_list and self.dialect then
    return ("Hydra removes no list of choices; write '%s=[]'"):format(key)
  elseif override.removes and group and (override.typed or is_about_a_group) then
    return ("its choice is %s, so it isn't removed; leave the value out"):format(items.choice_text(group.choice))
  elseif is_about_a_group then
    local hint = requests.hint(key, composition.groups)
    if not override.removes then
      hint = ("%s (+%s=NAME adds one)"):format(hint, text.excerpt(key))
    end
    return "no item of the description has this group" .. hint
  elseif self.dialect and key:find("@", 1, true) then
    return "there is no such group" .. requests.hint(key, composition.groups)
  end
end

---@param composition jobrun.Composition
function Requests:check_all_used(composition)
  local is_chosen = {}
  for _, override in ipairs(self.candidates) do
    if requests.is_hydras_own(override.key, self.dialect) then
      self.taken[override] = true
      self.problems:warn_at(
        override --[[@as any]],
        override.key,
        "Hydra's own settings are dropped, so this does nothing"
      )
    elseif self.taken[override] then
      is_chosen[override.key] = is_chosen[override.key] or not (override.adds or override.removes)
    else
      local problem = self:problem_of(override, composition)
      if problem then
        self.problems:add_at(override --[[@as any]], override.key, problem)
      end
    end
  end
  for _, overriding in ipairs(self.overriding) do
    local key = overriding.key
    if not (overriding.is_used or is_chosen[key] or requests.is_hydras_own(key, self.dialect)) then
      local hint = requests.hint(key, composition.groups)
      if composition.groups[key] then
        hint = ("; the one at %s comes later, and must come first"):format(
          tree.where(composition.groups[key].item.node)
        )
      end
      self.problems:add_at(overriding.item.node, "override " .. key, "no item before this one has that group" .. hint)
    end
  end
end

return requests
