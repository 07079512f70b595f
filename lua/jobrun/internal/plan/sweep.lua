-- Turns `sweep` into the settings of each run.
local keypath = require "jobrun.internal.data.keypath"
local lazy = require "jobrun.internal.base.lazy"
local limits = require "jobrun.internal.base.limits"
local overrides = require "jobrun.internal.config.overrides"
local text = require "jobrun.internal.base.text"
local tree = require "jobrun.internal.data.tree"
local yaml_writer = require "jobrun.internal.data.yaml_writer"

local value_grammar = lazy "jobrun.internal.config.value_grammar"

local sweep = {}

-- After every file, and before the command line.
local LAYER = limits.files + 1
local LONGEST_LABEL = 100

local HYDRA_FUNCTIONS = { range = true, choice = true, interval = true, glob = true, sort = true, shuffle = true }

---@class jobrun.Axis
---@field key string
---@field adds boolean
---@field is_group? boolean
---@field values jobrun.Node[]

---A word such as `no` or `null` stays text, where a program would get `false` or nothing.
---@param values jobrun.Node
---@param flag jobrun.Override
---@param problems jobrun.Problems
---@return jobrun.Node
local function as_words(values, flag, problems)
  local words = tree.copy(values)
  for index, item in ipairs(values.items) do
    local written = item.text or ""
    if type(item.value) ~= "number" and written ~= "" and written ~= tostring(item.value) or written == "null" then
      words.items[index] = tree.literal(written, item)
    elseif type(item.value) == "number" and (written:find("^0%d") or written:find("%.%d+0$")) then
      local message = "%s is a number, and reaches the program as %s; quote it to keep it as it is"
      problems:warn_at(item, flag.key, message:format(written, tree.word(tree.literal(item.value, item))))
    end
  end
  return words
end

---@param flag jobrun.Override A --sweep.
---@param job jobrun.Description
---@return jobrun.Node? values
function sweep.values_of_flag(flag, job)
  local typed, problems = flag.typed or "", job.problems
  local called = typed:match("^%s*%[?%s*(%l+)%(.*%)%s*%]?%s*$")
  if HYDRA_FUNCTIONS[called] then
    local message = "%s: %s(...) is Hydra's, and no sweep here; list the values, as in --sweep '%s=[1,2,3]'"
    return problems:add(message:format(flag.source.name, called, text.excerpt(flag.key)))
  elseif not typed:find("^%s*%[") then
    typed = "[" .. typed .. "]"
  end
  -- To YAML, * would be an alias.
  if job.dialect or job.composition and job.composition:chooses(flag.key, flag.adds) then
    local values, problem = value_grammar.read(typed, flag.source)
    if values and #values.items == 1 then
      return values.items[1]
    end
    return values or problems:add_at(flag --[[@as any]], flag.key, problem or "")
  end
  local node, problem = overrides.parse(typed, flag.source)
  if not node and job.composition and typed:find("*", 1, true) then
    problem = ("%s: only a group's choices match a pattern, and %s is no group%s"):format(
      flag.source.name,
      text.quote(flag.key),
      job.composition:hint(flag.key)
    )
  elseif node and node.items and flag.gives_words then
    node = as_words(node, flag, problems)
  end
  return node or problems:add(problem or "")
end

---@param input jobrun.SweepInput
---@param axes jobrun.Axis[]
---@param key string
---@param node jobrun.Node
local function add_axis(input, axes, key, node)
  local problems, composition = input.problems, input.composition
  local plus, name = key:match("^(%+*)(.*)$")
  for index = #axes, 1, -1 do
    if axes[index].key == name then
      table.remove(axes, index)
    end
  end
  local top = keypath.split(name)[1]
  local folder = composition and composition:chooses(name, plus ~= "")
  if tree.is_absent(node) then
    return
  elseif composition and folder then
    local values = composition:with_matches(folder, name, node, problems)
    if not values then
      return
    end
    node = values
  end
  if top == "sweep" or top == "extends" then
    problems:add_at(node, "sweep." .. key, ("`%s` cannot be swept"):format(top))
  elseif not node.items or #node.items == 0 then
    problems:add_at(node, "sweep." .. key, "expected a list of the values to try, found " .. tree.describe(node))
  elseif #axes >= limits.depth then
    problems:raise_at(node, "sweep", ("more than %d keys are swept, which is the limit"):format(limits.depth))
  else
    axes[#axes + 1] = { key = name, adds = plus ~= "", values = node.items, is_group = folder ~= nil }
  end
end

---@class jobrun.SweepInput
---@field node? jobrun.Node The value of `sweep`.
---@field flags {key: string, node: jobrun.Node}[] From --sweep.
---@field overridden {key: string, is_group: boolean?}[]
---@field composition? jobrun.Composition
---@field expand fun(node: jobrun.Node): jobrun.Node|false
---@field problems jobrun.Problems

---@param input jobrun.SweepInput
---@param axes jobrun.Axis[]
---@param map jobrun.Node
---@param prefix string
local function add_axes(input, axes, map, prefix)
  for _, key in ipairs(map.keys) do
    local node = map.fields[key]
    if node.keys and #node.keys > 0 then
      add_axes(input, axes, node, prefix .. key .. ".")
    else
      local values = not tree.is_template(node) and node or input.expand(node)
      if values then
        add_axis(input, axes, prefix .. key, values)
      end
    end
  end
end

---A group's choice and the keys under its name don't stand for each other.
---@param axis jobrun.Axis
---@param overridden {key: string, is_group: boolean?}[]
---@return boolean
local function is_overridden(axis, overridden)
  for _, override in ipairs(overridden) do
    if override.is_group or axis.is_group then
      if override.is_group and axis.key == override.key then
        return true
      end
    elseif (axis.key .. "."):sub(1, #override.key + 1) == override.key .. "." then
      return true
    end
  end
  return false
end

---@param input jobrun.SweepInput
---@return jobrun.Axis[]
function sweep.axes(input)
  local axes, node = {}, input.node
  if node and node.keys then
    add_axes(input, axes, node, "")
  elseif node and not tree.is_absent(node) then
    input.problems:add_at(node, "sweep", "expected a map from keys to lists of values, found " .. tree.describe(node))
  end
  for _, flag in ipairs(input.flags) do
    add_axis(input, axes, flag.key, flag.node)
  end
  local kept = {}
  for _, axis in ipairs(axes) do
    if not is_overridden(axis, input.overridden) then
      kept[#kept + 1] = axis
    end
  end
  return kept
end

---Refuses a sweep that is too large, before any of it is worked out.
---@param axes jobrun.Axis[]
---@param description jobrun.Node
---@param problems jobrun.Problems
---@return integer runs
function sweep.count(axes, description, problems)
  local runs, nodes = 1.0, tree.measure(description)
  for _, axis in ipairs(axes) do
    runs = runs * #axis.values
  end
  if runs > limits.sweep_runs then
    problems:raise_at(
      axes[1].values[1],
      "sweep",
      ("it has %.0f runs, and the limit is %d"):format(runs, limits.sweep_runs)
    )
  elseif runs > 1 and runs * nodes > limits.sweep_nodes then
    local message = "%.0f runs of %d keys and values each are more than the limit of %d in all"
    problems:raise_at(axes[1].values[1], "sweep", message:format(runs, nodes, limits.sweep_nodes))
  end
  return math.tointeger(runs) or 1
end

---The last axis changes fastest.
---@param axes jobrun.Axis[]
---@param number integer From 1.
---@return jobrun.Override[]
function sweep.combination(axes, number)
  local combination, rest = {}, number - 1
  for index = #axes, 1, -1 do
    local axis = axes[index]
    local chosen = axis.values[rest % #axis.values + 1]
    tree.where(chosen)
    local value = tree.copy(chosen)
    value.layer, rest = LAYER, rest // #axis.values
    combination[index] = { key = axis.key, value = value, adds = axis.adds, source = value.source, line = value.line }
  end
  return combination
end

---@param setting jobrun.Override
---@return string
function sweep.value_text(setting)
  local value = assert(setting.value)
  if type(value.value) == "string" then
    return value.value
  end
  return value.text or yaml_writer.inline(value)
end

---"lr=0.1 batch_size=32"
---@param combination jobrun.Override[]
---@return string
function sweep.describe(combination)
  local words = {}
  for index, setting in ipairs(combination) do
    words[index] = setting.key .. "=" .. sweep.value_text(setting)
  end
  return table.concat(words, " ")
end

---A folder name that sorts in the order of the runs.
---@param combination jobrun.Override[]
---@param number integer
---@param count integer
---@return string
function sweep.label(combination, number, count)
  local words = sweep.describe(combination):gsub("[^%w_.=+-]+", "_"):sub(1, LONGEST_LABEL)
  return ("%0" .. #tostring(count) .. "d-%s"):format(number, words)
end

return sweep
