-- Reads the `options` of a job, and arranges all that is declared by key.
local keypath = require "jobrun.internal.data.keypath"
local lazy = require "jobrun.internal.base.lazy"
local limits = require "jobrun.internal.base.limits"
local option_types = require "jobrun.internal.config.option_types"
local plain = require "jobrun.internal.data.plain"
local settings = require "jobrun.internal.config.settings"
local text = require "jobrun.internal.base.text"
local tree = require "jobrun.internal.data.tree"

local spelling = lazy "jobrun.internal.base.spelling"

local declarations = {}

---What is declared of one key, and of those below it.
---@class jobrun.Declared
---@field keys string[]
---@field children table<string, jobrun.Declared>
---@field option? jobrun.Option
---@field half? {pair: jobrun.Option, side: integer} It is a pair's height or width.
---@field is_shown? boolean It is in the result even if the job doesn't set it.
---@field is_own? boolean

---@class jobrun.Declarations
---@field root jobrun.Declared
---@field options jobrun.Option[] The job's, without jobrun's own.
---@field by_name table<string, jobrun.Option>

local COMMON_FIELDS = { "type", "default", "optional", "help", "hint" }
local FIELDS_OF_TYPE = {
  boolean = {},
  choice = { "choices" },
  file = { "pick" },
  integer = { "min", "max" },
  list = { "of", "min", "max" },
  number = { "min", "max" },
  pair = { "from", "min", "max" },
  string = {},
}

---@param ... string
---@return jobrun.Option
local function one_of(...)
  local choices = {}
  for index, word in ipairs { ... } do
    choices[index] = { value = word }
  end
  return { name = "", type = "choice", choices = choices }
end

---A declaration's fields are checked as options are.
---@type table<string, jobrun.Option>
local FIELDS = {
  type = one_of(table.unpack(text.sorted_keys(FIELDS_OF_TYPE))),
  optional = { name = "", type = "boolean" },
  help = { name = "", type = "string" },
  hint = { name = "", type = "string" },
  min = { name = "", type = "number" },
  max = { name = "", type = "number" },
  of = one_of("boolean", "file", "integer", "number", "pair", "string"),
  pick = one_of("one", "latest", "all"),
  from = { name = "", type = "list", of = "string" },
  choices = { name = "", type = "list" },
}

---@param key string
---@param own jobrun.Option[] Beside a `command`, `network` is not among them.
---@return boolean
local function is_own_key(key, own)
  if key ~= "network" then
    return settings.own_keys[key]
  end
  for _, option in ipairs(own) do
    if option.name == key then
      return true
    end
  end
  return false
end

---@param option jobrun.Option
---@param own jobrun.Option[]
---@return string?
local function inconsistency(option, own)
  local path = keypath.split(option.name)
  if is_own_key(path[1], own) then
    return ("'%s' is one of jobrun's own keys, and cannot be declared"):format(path[1])
  elseif #path > limits.depth or ("." .. option.name .. "."):find("..", 1, true) then
    return "that is no key"
  elseif option.from and (#option.from ~= 2 or #option.from[1] + #option.from[2] > 400) then
    return "`from` names two keys: the height's and the width's"
  elseif option.min and option.max and option.min > option.max then
    return "`min` is above `max`"
  elseif option.type == "choice" and #(option.choices or {}) == 0 then
    return 'a choice needs its `choices`, as in option.choice { "a", "b" }'
  end
  for _, choice in ipairs(option.choices or {}) do
    if choice.value == nil then
      return "a choice must be a scalar, found " .. tree.describe(choice)
    end
  end
end

---@param name string
---@param node jobrun.Node
---@param own jobrun.Option[]
---@param problems jobrun.Problems
---@return jobrun.Option?
local function read_option(name, node, own, problems)
  local place = "options." .. name
  if not (node.keys and node.fields.type) then
    local found = node.keys and "a map without `type`" or tree.describe(node)
    return problems:add_at(
      node,
      place,
      ("expected a declaration, such as option.number { default = 1 } or {type: number}, found %s"):format(found)
    )
  end
  local kind, problem = option_types.check(node.fields.type, FIELDS.type)
  if not kind then
    return problems:add_at(node.fields.type, place .. ".type", problem or "")
  end
  local known = table.move(FIELDS_OF_TYPE[kind.value], 1, 3, #COMMON_FIELDS + 1, { table.unpack(COMMON_FIELDS) })
  local option, is_sound = { name = name, origin = node }, true
  for _, field in ipairs(node.keys) do
    local value = node.fields[field]
    problem = nil
    if not (" " .. table.concat(known, " ") .. " "):find(" " .. field .. " ", 1, true) then
      problem = ("a %s option has no such field (it has %s)%s"):format(
        kind.value,
        text.series(known),
        spelling.hint(field, known)
      )
    elseif field == "default" then
      if tree.is_absent(value) then
        option.optional = true
      else
        option.default, option.optional = value, option.optional or false
      end
    elseif not tree.is_absent(value) then
      local checked
      checked, problem = option_types.check(value, FIELDS[field])
      if checked then
        option[field] = field == "choices" and checked.items or plain.from_node(checked)
      end
    end
    if problem then
      is_sound = false
      problems:add_at(node.fields[field], place .. "." .. field, problem)
    end
  end
  if not is_sound then
    return nil
  end
  problem = inconsistency(option, own)
  if problem then
    return problems:add_at(node, place, problem)
  end
  local has_numbers = option.of == "integer" or option.of == "number" or option.of == "pair"
  if option.type == "list" and (option.min or option.max) and not has_numbers then
    problems:warn_at(
      node,
      place,
      "`min` and `max` bound a list's numbers, and do nothing unless `of` is integer, number or pair"
    )
  end
  return option
end

---@param root jobrun.Declared
---@param name string
---@param marks? {is_shown: boolean?, is_own: boolean?} For it and its parents.
---@return jobrun.Declared
local function declared_at(root, name, marks)
  local declared = root
  for _, key in ipairs(keypath.split(name)) do
    if not declared.children[key] then
      declared.keys[#declared.keys + 1], declared.children[key] = key, { keys = {}, children = {} }
    end
    declared = declared.children[key]
    for mark, value in pairs(marks or {}) do
      declared[mark] = declared[mark] or value
    end
  end
  return declared
end

---@param all jobrun.Declarations
---@param option jobrun.Option
local function add(all, option)
  all.by_name[option.name] = option
  local marks = { is_shown = not (option.is_own and option.optional and not option.default), is_own = option.is_own }
  declared_at(all.root, option.name, marks).option = option
  if option.type == "pair" then
    option.from = option.from or { option.name .. "_h", option.name .. "_w" }
    for side, name in ipairs(option.from) do
      local declared = declared_at(all.root, name)
      declared.half = declared.half or { pair = option, side = side }
    end
  end
end

---@param node? jobrun.Node The value of `options`.
---@param own jobrun.Option[]
---@param problems jobrun.Problems
---@return jobrun.Declarations
function declarations.read(node, own, problems)
  ---@type jobrun.Declarations
  local all = { root = { keys = {}, children = {} }, options = {}, by_name = {} }
  if node and not node.keys and not tree.is_absent(node) then
    problems:add_at(node, "options", "expected a map of declarations, found " .. tree.describe(node))
  end
  if node and node.keys then
    for _, name in ipairs(node.keys) do
      local field = node.fields[name]
      if field and not tree.is_absent(field) then
        all.options[#all.options + 1] = read_option(name, field, own, problems)
      end
    end
  end
  for _, options in ipairs { all.options, own } do
    for _, option in ipairs(options) do
      add(all, option)
    end
  end
  return all
end

---@param all jobrun.Declarations
---@param keys string[]
---@return jobrun.Declared?
function declarations.find(all, keys)
  local declared = all.root
  for _, key in ipairs(keys) do
    declared = declared and declared.children[key]
  end
  return declared
end

return declarations
