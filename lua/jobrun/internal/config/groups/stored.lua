-- The choices that a run was made with. Its values are stored; a resume needs the groups' files only for hooks and options.
local items = require "jobrun.internal.config.groups.items"
local null = require("jobrun.internal.data.scalar").null
local requests = require "jobrun.internal.config.groups.requests"
local text = require "jobrun.internal.base.text"
local tree = require "jobrun.internal.data.tree"
local user_error = require "jobrun.internal.base.user_error"

local stored = {}

local ORIGIN = { source = { name = "the run's choices", layer = 0, is_word = true, is_data = true } }

---@param composition jobrun.Composition
---@return table<string, true> choices Such as "model=large".
local function choices_with_hooks(composition)
  local found = {}
  for _, contribution in ipairs(composition.contributions) do
    local hooks = contribution.root.fields.hooks
    if contribution.choice and hooks and hooks.keys then
      found[contribution.choice] = true
    end
  end
  return found
end

---@param choice jobrun.Choice
---@return jobrun.Node
local function node_of(choice)
  if not choice.is_list then
    return tree.literal(choice.names[1] or null, ORIGIN)
  end
  local list = tree.list(ORIGIN)
  for index, name in ipairs(choice.names) do
    list.items[index] = tree.literal(name, ORIGIN)
  end
  return list
end

---@param composition jobrun.Composition
---@return jobrun.Node record `choices` by group, with a + before one that was added; and those `with_hooks`.
function stored.record(composition)
  local record, choices, with_hooks = tree.map(ORIGIN), tree.map(ORIGIN), tree.list(ORIGIN)
  for _, key in ipairs(text.sorted_keys(composition.removed)) do
    tree.put(choices, key, tree.literal(null, ORIGIN))
  end
  for _, group in ipairs(composition.groups) do
    tree.put(choices, (group.item.is_added and "+" or "") .. group.key, node_of(group.choice))
  end
  for index, choice in ipairs(text.sorted_keys(choices_with_hooks(composition))) do
    with_hooks.items[index] = tree.literal(choice, ORIGIN)
  end
  tree.put(record, "choices", choices)
  tree.put(record, "with_hooks", with_hooks)
  return record
end

---@param record? jobrun.Node
---@param name string
---@return jobrun.Node
local function part_of(record, name)
  return record and record.fields and record.fields[name] or tree.map(ORIGIN)
end

---@param record? jobrun.Node
---@return jobrun.Override[] overrides They make the same choices again.
function stored.overrides(record)
  local overrides, choices = {}, part_of(record, "choices")
  for index, written in ipairs(choices.keys or {}) do
    local plus, key = written:match("^(%+?)(.*)$")
    overrides[index] = { key = key, adds = plus ~= "", value = choices.fields[written], source = ORIGIN.source }
  end
  return overrides
end

---@param record? jobrun.Node
---@return string[] choices Such as "model=large", sorted.
function stored.choices(record)
  local words = {}
  for index, override in ipairs(stored.overrides(record)) do
    local choice = items.choice(override.value)
    words[index] = override.key .. "=" .. (choice and items.choice_text(choice) or "?")
  end
  table.sort(words)
  return words
end

---@param record? jobrun.Node
---@param composition? jobrun.Composition Of the files as they are today.
---@return string[] choices Those that bring hooks, of groups that the run was made without.
function stored.strangers(record, composition)
  local choices, found = part_of(record, "choices").fields or {}, {}
  for _, choice in ipairs(text.sorted_keys(composition and choices_with_hooks(composition) or {})) do
    local key = choice:match("^[^=]*")
    if not (choices[key] or choices["+" .. key]) then
      table.insert(found, choice)
    end
  end
  return found
end

---Without this, a hook of a base would quietly take the place of a group's.
---@param record? jobrun.Node
---@param composition? jobrun.Composition Of the files as they are today.
function stored.check_hooks(record, composition)
  local found = composition and choices_with_hooks(composition) or {}
  for _, choice in ipairs(part_of(record, "with_hooks").items or {}) do
    if not found[choice.value] then
      local reason = composition and composition.problems.errors[1]
      user_error.raise(
        "the run has hooks from %s, which no longer gives any; put it back%s",
        tree.word(choice),
        reason and " (" .. reason .. ")" or ""
      )
    end
  end
end

---A choice that the run has already is passed over, so that its first command can be repeated. Any other is refused.
---@param overrides jobrun.Override[] A resume's.
---@param record? jobrun.Node
---@param composition? jobrun.Composition
---@return jobrun.Override[] overrides Those that set keys.
function stored.without_choices(overrides, record, composition)
  local rest, choices = {}, part_of(record, "choices").fields or {}
  for _, override in ipairs(overrides) do
    local key = override.key
    local made = choices["+" .. key] or choices[key]
    if requests.may_choose(override) and (made or composition and composition:chooses(key, override.adds)) then
      local old, new = made and items.choice(made), not override.removes and requests.choice_of(override)
      if not (old and new and items.choice_text(old) == items.choice_text(new)) then
        local message =
          "%s: %s is a group, and a run that goes on keeps its choices; override its keys, or start a new run"
        user_error.raise(message, override.source.name, text.quote(key))
      end
    else
      table.insert(rest, override)
    end
  end
  return rest
end

return stored
