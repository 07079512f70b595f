-- A description with its groups chosen.
local folders = require "jobrun.internal.config.groups.folders"
local items = require "jobrun.internal.config.groups.items"
local layers = require "jobrun.internal.config.layers"
local lazy = require "jobrun.internal.base.lazy"
local problems = require "jobrun.internal.config.problems"
local requests = require "jobrun.internal.config.groups.requests"
local text = require "jobrun.internal.base.text"
local tree = require "jobrun.internal.data.tree"
local user_error = require "jobrun.internal.base.user_error"
local walk = require "jobrun.internal.config.groups.walk"

local hydra_keys = lazy "jobrun.internal.config.hydra.keys"

local groups = {}

---@class jobrun.Group
---@field key string Its name on the command line.
---@field item jobrun.Item
---@field choice jobrun.Choice
---@field folder string
---@field dialect? string

---Its problems are kept back, since a sweep may yet make other choices.
---@class jobrun.Composition
---@field merged jobrun.Node
---@field contributions jobrun.Contribution[]
---@field groups jobrun.Group[]|table<string, jobrun.Group> In the order of their items, and by key.
---@field removed table<string, true> By key.
---@field taken table<jobrun.Override, true> The overrides that were about groups.
---@field roots string[] The folders of its trees.
---@field dialect? string
---@field problems jobrun.Problems
---@field unchosen jobrun.Problems About each `???`.
---@field passed_over? jobrun.Node An optional item that has no file.
---@field reader jobrun.Reader
local Composition = {}
Composition.__index = Composition

---@param warn jobrun.Warn
---@return jobrun.Problems
local function kept_back(warn)
  local found = problems.new()
  found.warn = warn
  return found
end

---@param job jobrun.Description It has its config, and its dialect.
---@param overrides jobrun.Override[]
---@return jobrun.Composition
function groups.compose(job, overrides)
  local found, config = kept_back(job.problems.warn), assert(job.config)
  local asked = requests.new(overrides, job.dialect, found)
  local self =
    setmetatable({ groups = {}, removed = {}, taken = asked.taken, roots = {}, dialect = job.dialect }, Composition)
  self.problems, self.unchosen = found, kept_back(job.problems.warn)
  self.reader = layers.reader(found, job.composition and job.composition.reader or job.reader)
  -- A limit or a cycle ends the work, and is among the problems.
  user_error.catch(function()
    local state = { job = job, reader = self.reader, problems = found, requests = asked, composition = self }
    state.count = job.reader.count
    self.merged, self.contributions = layers.merge(walk.from(state, config) or config.layer, found)
    if #found.errors + #self.unchosen.errors == 0 then
      asked:check_all_used(self)
    end
    if job.dialect and self.passed_over then
      hydra_keys.check_search_path(self.merged, self.passed_over, found)
    end
    return true
  end)
  if not self.merged then
    self.merged, self.contributions = config.own, {}
  end
  return self
end

---@param into jobrun.Problems
---@param may_be_open? boolean A `???` is no problem.
---@return boolean is_sound
function Composition:report(into, may_be_open)
  local messages = table.move(self.problems.errors, 1, #self.problems.errors, 1, {})
  if not may_be_open then
    table.move(self.unchosen.errors, 1, #self.unchosen.errors, #messages + 1, messages)
  end
  for _, message in ipairs(messages) do
    into:add(message)
  end
  return #messages == 0
end

---@param key string Such as "db@backup".
---@return string? folder Also of a group that no item has.
function Composition:folder_of(key)
  for _, root in ipairs(self.roots) do
    local folder = folders.find(root, (items.split_package(key)))
    if folder then
      return folder
    end
  end
end

---@param key string
---@param adds? boolean
---@return string? folder Nil unless an override or an axis with this key is about a group.
function Composition:chooses(key, adds)
  if self.groups[key] then
    return self.groups[key].folder
  end
  local folder = self:folder_of(key)
  if folder and (self.dialect or (adds or key:find("[/@]")) and folders.choices(folder, nil, 1)[1]) then
    return folder
  end
end

---@param key string No key of the description, and no group that it has.
---@return string hint
function Composition:hint(key)
  if self:chooses(key, true) and requests.hint(key, self.groups) == "" then
    return ("; +%s=NAME adds the group of that name"):format(text.excerpt(key))
  end
  return requests.hint(key, self.groups)
end

---@param key string A group's.
---@param applied jobrun.Applied[] Gets the top-level keys that its choice has set.
function Composition:note_keys(key, applied)
  for _, contribution in ipairs(self.contributions) do
    if (contribution.choice or ""):sub(1, #key + 1) == key .. "=" then
      for _, name in ipairs(contribution.root.keys) do
        table.insert(applied, { key = name, node = contribution.root.fields[name], is_choice = true })
      end
    end
  end
end

---@return {key: string, chosen: string, choices: string[]}[]
function Composition:list()
  local listed = {}
  for index, group in ipairs(self.groups) do
    local choices = folders.all_choices(group, self.groups)
    listed[index] = { key = group.key, chosen = items.choice_text(group.choice), choices = choices }
  end
  return listed
end

---@param key string
---@return string[]
function Composition:choices_of(key)
  local folder = self:chooses(key, true)
  return folder and folders.all_choices(self.groups[key] or { folder = folder, dialect = self.dialect }, self.groups)
    or {}
end

---@param folder string A swept group's.
---@param key string
---@param values jobrun.Node
---@param found jobrun.Problems
---@return jobrun.Node? values With the choices that each pattern matches in its place.
function Composition:with_matches(folder, key, values, found)
  local all = tree.list(values)
  for _, value in ipairs(values.items or { values }) do
    if type(value.value) == "string" and value.value:find("[*?]") then
      local names = folders.matching(folder, self.dialect, value.value)
      if not names[1] then
        return found:add_at(
          value,
          key,
          ("no choice matches %s; %s"):format(text.quote(value.value), folders.offer(folder, self.dialect))
        )
      end
      for _, name in ipairs(names) do
        table.insert(all.items, tree.literal(name, value))
      end
    else
      table.insert(all.items, value)
    end
  end
  return all
end

return groups
