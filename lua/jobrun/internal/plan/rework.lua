-- Puts a run's templates back among its stored values, so that an override reaches what depends on it.
-- Each is first expanded as things stood. If it gives the same now, the stored value stays, whoever set it.
local keypath = require "jobrun.internal.data.keypath"
local lazy = require "jobrun.internal.base.lazy"
local option_types = require "jobrun.internal.config.option_types"
local problems = require "jobrun.internal.config.problems"
local scalar = require "jobrun.internal.data.scalar"
local templates = require "jobrun.internal.config.templates"
local text = require "jobrun.internal.base.text"
local tree = require "jobrun.internal.data.tree"
local user_error = require "jobrun.internal.base.user_error"

local hydra_overrides = lazy "jobrun.internal.config.hydra.overrides"

local rework = {}

-- Above the stored values, so that a pair and its halves follow the one that has the template.
local LAYER = 2
local SETS_WORLD_SIZE = { "launch.ranks_per_node", "launch.nodes", "launch.device" }

---@class jobrun.Reworking
---@field job jobrun.Description
---@field stored jobrun.Node
---@field record jobrun.Record
---@field options table<string, jobrun.Option>
---@field changed string[] The keys that have got another value.
---@field is_changed table<string, boolean>
---@field lost string[] The keys whose templates no longer work.

---@param job jobrun.Description
---@param name string
---@return boolean
local function is_overridden(job, name)
  for _, override in ipairs(job.overrides) do
    local respelled = override.key:gsub("%-", "_")
    if override.source.dialect then
      respelled = keypath.join((hydra_overrides.locate(job.merged, override.key)))
    end
    if keypath.overlaps(override.key, name) or keypath.overlaps(respelled, name) then
      return true
    end
  end
  return false
end

---@param job jobrun.Description
---@param names string[]
---@return boolean
local function any_overridden(job, names)
  for _, name in ipairs(names) do
    if is_overridden(job, name) then
      return true
    end
  end
  return false
end

---@param self jobrun.Reworking
---@param format string
---@param ... any
local function warn(self, format, ...)
  self.job.problems.warn(format:format(...), format:format(...))
end

---@type fun(self: jobrun.Reworking, name: string, before: jobrun.Node, now: jobrun.Node, stored: jobrun.Node): jobrun.Node
local reconcile

---@param self jobrun.Reworking
---@param name string
---@param before jobrun.Node
---@param now jobrun.Node
---@param stored jobrun.Node
---@return jobrun.Node
local function reconcile_maps(self, name, before, now, stored)
  local result = tree.map(stored)
  for _, key in ipairs(stored.keys) do
    local old, new, kept = before.fields[key], now.fields[key], stored.fields[key]
    if old and new then
      tree.put(result, key, reconcile(self, name .. "." .. key, old, new, kept))
    elseif not (old and tree.same(old, kept)) then
      tree.put(result, key, kept)
    end
  end
  for _, key in ipairs(now.keys) do
    if not before.fields[key] and not stored.fields[key] then
      tree.put(result, key, now.fields[key])
    end
  end
  return result
end

---@param self jobrun.Reworking
---@param name string
---@param before jobrun.Node
---@param stored jobrun.Node
---@return boolean
local function is_source_of(self, name, before, stored)
  local option = self.options[name]
  if
    tree.same(before, stored)
    or before.value ~= nil and stored.value ~= nil and tree.word(before) == tree.word(stored)
  then
    return true
  elseif not option or option.is_own then
    return false
  elseif option.type ~= "file" then
    return tree.same(stored, (option_types.checks[option.type](before, option)))
  end
  -- What the pattern matched then can't be checked now.
  for _, key in ipairs(self.record.configured or {}) do
    if key == name then
      return false
    end
  end
  return true
end

---A stored number has lost its spelling, which a word of the command has kept: 1e-3 against 0.001.
---@param before jobrun.Node
---@param stored jobrun.Node
---@return boolean
local function has_same_words(before, stored)
  for index, word in ipairs(before.items) do
    local other = (stored.items or {})[index] or {}
    if word.value ~= other.value and scalar.parse(word.value) ~= scalar.parse(tostring(other.value)) then
      return false
    end
  end
  return #before.items == #stored.items
end

---@param now jobrun.Node
---@param before jobrun.Node
---@param stored jobrun.Node Has the same words as `before`.
---@return jobrun.Node now A word that has neither changed nor moved is spelled as it was.
local function with_spellings(now, before, stored)
  local command = tree.copy(now)
  for index, word in ipairs(now.items) do
    if tree.same(word, before.items[index]) then
      command.items[index] = stored.items[index]
    end
  end
  return command
end

---@param self jobrun.Reworking
---@param name string
---@param now jobrun.Node
---@return jobrun.Node now
local function accept(self, name, now)
  if not self.is_changed[name] then
    self.is_changed[name] = true
    table.insert(self.changed, text.excerpt(name))
  end
  return now
end

---A merge of three versions: what the template gave before, what it gives now, and what is stored.
function reconcile(self, name, before, now, stored)
  if tree.same(before, now) then
    return stored
  elseif is_source_of(self, name, before, stored) then
    return accept(self, name, now)
  elseif name == "command" and has_same_words(before, stored) then
    return accept(self, name, with_spellings(now, before, stored))
  elseif before.keys and now.keys and stored.keys then
    return reconcile_maps(self, name, before, now, stored)
  elseif before.items and #before.items == #(now.items or {}) and #before.items == #(stored.items or {}) then
    local result = tree.list(stored)
    for index, item in ipairs(before.items) do
      result.items[index] = reconcile(self, name .. "." .. index, item, now.items[index], stored.items[index])
    end
    return result
  elseif not tree.is_template(stored) and not is_overridden(self.job, name) then
    local message =
      "`%s` depends on what has changed, but stays as it was, since its template alone didn't give that value; override it too"
    warn(self, message, text.excerpt(name))
  end
  return stored
end

---@param node jobrun.Node
---@param source jobrun.Source
---@param dialect? string
---@return jobrun.Node
local function with_source(node, source, dialect)
  if dialect then
    source = setmetatable({ dialect = dialect }, { __index = source })
  end
  local copy = { value = node.value, text = node.text, is_literal = not tree.is_template(node), source = source }
  if node.items then
    copy.items = {}
    for index, item in ipairs(node.items) do
      copy.items[index] = with_source(item, source)
    end
  end
  return copy
end

---@param self jobrun.Reworking
---@param inputs table<string, jobrun.Node> Gets those that are read.
---@return fun(path: string[], node: jobrun.Node, dialect: string?): jobrun.Node|false expand
local function as_things_stood(self, inputs)
  local job, source = self.job, { name = "", layer = LAYER, inputs = self.record.inputs }
  local input = {
    problems = problems.new(true),
    job_options = self.options,
    surroundings = templates.surroundings(),
    inputs = inputs,
  }
  -- Only the record knows them.
  input.facts = { dir = function() end, world_size = function() end }
  local resolver = job:resolver(self.stored, job.own_declarations, input)
  return function(path, node, dialect)
    if path[1] == "command" then
      local editor = keypath.editor(self.stored)
      editor:set(path, with_source(node, source, dialect))
      return job:resolver(editor.root, job.own_declarations, input):get("command")
    end
    local place = resolver:find(path)
    return place and resolver:expanded(place, with_source(node, source, dialect))
  end
end

---@param self jobrun.Reworking
---@param path string[]
---@param node jobrun.Node
---@param before jobrun.Node
---@param stored jobrun.Node
---@return jobrun.Node
local function restored(self, path, node, before, stored)
  local function revise(now)
    return reconcile(self, keypath.join(path), before, now, stored)
  end
  if path[1] == "command" then
    node.revise = revise
    return node
  end
  return tree.patched(node, function(editor)
    editor.root = revise(editor.root)
  end)
end

---@param job jobrun.Description Its `merged` gets the templates.
---@param stored jobrun.Node
---@param record jobrun.Record
---@return jobrun.Reworking
function rework.restore(job, stored, record)
  ---@type jobrun.Reworking
  local self = {
    job = job,
    stored = stored,
    record = record,
    options = job:declarations({}).by_name,
    changed = {},
    is_changed = {},
    lost = {},
  }
  local source = { name = stored.source.name, layer = LAYER, inputs = {} }
  local editor, expand = keypath.editor(job.merged), as_things_stood(self, source.inputs)
  for index = #record.templates, 1, -1 do
    local template = record.templates[index]
    local path, node, dialect = template.path, template.node, template.dialect
    local name, value, _, found = keypath.join(path), keypath.follow(editor.root, path)
    if found == #path and name ~= "launch.dir" then
      local before = user_error.catch(expand, path, node, dialect)
      if before then
        editor:set(path, restored(self, path, with_source(node, source, dialect), before, value))
      elseif not is_overridden(job, name) then
        table.insert(self.lost, text.excerpt(name))
      end
    end
  end
  -- The directory may have been moved or copied.
  source.inputs["run:dir"] = nil
  if job.request.world_size or any_overridden(job, SETS_WORLD_SIZE) then
    source.inputs["run:world_size"] = nil
  end
  job.merged = editor.root
  return self
end

---@param self jobrun.Reworking
---@param run jobrun.Run
---@return boolean
local function changes_values(self, run)
  for _, key in ipairs(SETS_WORLD_SIZE) do
    if not tree.same(assert(keypath.get(run.tree, key)), keypath.get(self.stored, key)) then
      return true
    end
  end
  return not tree.same(tree.without(run.tree, { launch = true }), tree.without(self.stored, { launch = true }))
end

---Says what could not follow the change.
---@param self jobrun.Reworking
---@param run jobrun.Run It has been planned.
---@param config_is_gone boolean
function rework.conclude(self, run, config_is_gone)
  local record, still_set = self.record, {}
  for _, name in ipairs(record.configured or {}) do
    if not is_overridden(self.job, name) then
      table.insert(still_set, name)
    end
  end
  run.reworked, run.record.configured = self.changed, record.configured and still_set
  run.record.groups = record.groups
  if not changes_values(self, run) then
    return
  end
  -- It may do anything, such as download a data set.
  if record.configured then
    local keys = still_set[1] and ("; it set %s"):format(text.excerpt(text.series(still_set), 400)) or ""
    warn(self, "configure doesn't run again, so override whatever it would work out from the change%s", keys)
  end
  if self.lost[1] then
    warn(self, "%s can't be worked out again; override what should change", text.series(self.lost))
  end
  if record.is_guess and config_is_gone then
    warn(self, "the run has no record of its templates, and its config is gone, so no other value follows the change")
  elseif record.is_guess and self.changed[1] then
    warn(self, "the run has no record of its templates, so %s followed those in its config", text.series(self.changed))
  end
end

return rework
