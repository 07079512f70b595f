-- Checks a value against an option, and gives it the option's own form.
local fs = require "jobrun.internal.base.fs"
local lazy = require "jobrun.internal.base.lazy"
local scalar = require "jobrun.internal.data.scalar"
local text = require "jobrun.internal.base.text"
local tree = require "jobrun.internal.data.tree"

local glob = lazy "jobrun.internal.base.glob"
local spelling = lazy "jobrun.internal.base.spelling"

local option_types = {}

---@alias jobrun.Check fun(node: jobrun.Node, option: jobrun.Option): jobrun.Node?, string?

---@class jobrun.Option
---@field name string Its dotted key.
---@field type string
---@field default? jobrun.Node
---@field optional? boolean
---@field help? string
---@field hint? string
---@field min? number
---@field max? number
---@field choices? jobrun.Node[]
---@field of? string
---@field from? string[]
---@field pick? "one"|"latest"|"all"
---@field check? jobrun.Check In place of its type's.
---@field is_own? boolean One of jobrun's keys.
---@field origin? jobrun.Node Its declaration.

---@param expected string
---@param node jobrun.Node
---@param hint? string|false
---@return nil
---@return string
function option_types.mismatch(expected, node, hint)
  if type(node.value) == "string" and text.has_curly_quotes(node.value) then
    hint = "; " .. text.CURLY_QUOTES
  end
  return nil, ("expected %s, found %s%s"):format(expected, tree.describe(node), hint or "")
end
local mismatch = option_types.mismatch

---Text counts, since all that comes from the environment is text.
---@param node jobrun.Node
---@return any
local function meaning(node)
  if type(node.value) ~= "string" then
    return node.value
  end
  return scalar.parse(text.trim(node.value)) or node.value
end

---Hydra's way to sweep is lr=1e-3,1e-4.
---@param node jobrun.Node
---@return string hint Empty unless it is numbers between commas, on the command line.
function option_types.sweep_hint(node)
  if not (node.source.is_word and type(node.value) == "string" and node.value:find(",", 1, true)) then
    return ""
  end
  for word in (node.value .. ","):gmatch("([^,]*),") do
    if type(scalar.parse(text.trim(word))) ~= "number" then
      return ""
    end
  end
  return ("; for a run with each value, write --sweep 'KEY=[%s]'"):format(text.excerpt(node.value))
end

---@param node jobrun.Node
---@return string?
local function number_hint(node)
  if type(node.value) ~= "string" or #node.value >= 100 then
    return nil
  end
  local written = text.trim(node.value)
  if written:find("^[-+]?[1-9]%d?%d?,%d%d%d$") then
    return ("; a number has no comma, so write %s, or %s for a decimal comma"):format(
      (written:gsub(",", "")),
      (written:gsub(",", "."))
    )
  elseif written:find("^[-+]?%d*,%d+[-+eE%d]*$") then
    return ("; that is a decimal comma, so write %s"):format((written:gsub(",", ".")))
  elseif written:find("^[-+]?%d[%d,. ]*%d$") and written:find("[, ]") then
    return "; write a number with a decimal point, and no comma or space"
  elseif written:find("^[-+]?0%d+$") then
    return "; digits with a leading zero are text"
  elseif written:find("^[-+]?%d+$") then
    return "; an integer has at most 64 bits"
  elseif written:find("\xE2\x88\x92", 1, true) or written:find("\xE2\x80[\x93\x94]") then
    return "; that dash is not a minus sign, so type -"
  end
end

---@param value number
---@param node jobrun.Node
---@param option jobrun.Option
---@param noun string
---@return jobrun.Node?
---@return string?
local function in_range(value, node, option, noun)
  local min, max = option.min, option.max
  -- Written so that NaN fails.
  if (not min or value >= min) and (not max or value <= max) then
    return tree.literal(value, node)
  end
  local range
  if min and max then
    range = ("from %s to %s"):format(min, max)
  elseif min then
    range = "of at least " .. min
  else
    range = "of at most " .. max
  end
  return nil, ("expected %s %s, found %s"):format(noun, range, scalar.format_number(value))
end

---@type table<string, jobrun.Check>
local checks = {}
option_types.checks = checks

function checks.number(node, option)
  local value = meaning(node)
  if type(value) ~= "number" or value ~= value then
    return mismatch("a number", node, number_hint(node))
  end
  return in_range(value, node, option, "a number")
end

function checks.integer(node, option)
  local value = meaning(node)
  value = type(value) == "number" and math.tointeger(value)
  if not value then
    return mismatch("an integer", node, number_hint(node))
  end
  return in_range(value, node, option, "an integer")
end

function checks.boolean(node)
  local value = node.value
  if type(value) == "string" then
    value = scalar.parse(text.trim(value))
  end
  if value ~= true and value ~= false and value ~= 1 and value ~= 0 then
    return mismatch("true or false (or 1 or 0, yes or no)", node)
  end
  return tree.literal(value == true or value == 1, node)
end

function checks.string(node)
  if node.value == nil or tree.is_absent(node) then
    return mismatch("text", node)
  end
  return tree.literal(tree.word(node), node)
end

function checks.choice(node, option)
  local words = {}
  local word = node.value ~= nil and tree.word(node) or ""
  for index, choice in ipairs(option.choices) do
    words[index] = tree.word(choice)
    if node.value ~= nil and (words[index] == word or choice.value == meaning(node)) then
      return tree.literal(choice.value, node)
    end
  end
  return mismatch("one of " .. text.series(words, "or"), node, spelling.hint(word, words))
end

---@param node jobrun.Node
---@return jobrun.Node[]?
local function sides_of(node)
  if node.items and #node.items <= 2 and #node.items > 0 then
    return { node.items[1], node.items[#node.items] }
  elseif node.items or node.keys then
    return nil
  end
  -- As written, since YAML takes 0x3 for a hexadecimal 3.
  local written = tree.word(node)
  if #written < 100 then
    written = written:gsub("\xC3\x97", "x"):gsub("^%s*[[(](.*)[])]%s*$", "%1")
  else
    written = ""
  end
  local height, width = written:match("^%s*([-+]?%d+)%s*[xX, ]%s*([-+]?%d+)%s*$")
  if height then
    return { tree.literal(height, node), tree.literal(width, node) }
  elseif type(meaning(node)) == "number" then
    return { node, node }
  end
  return nil
end

function checks.pair(node, option)
  local sides = sides_of(node)
  if not sides or (node.items and #node.items == 1) then
    return mismatch("a pair of integers, such as 7, 7x5 or [7, 5]", node)
  end
  for index, side in ipairs(sides) do
    local checked, problem = checks.integer(side, option)
    if not checked then
      return nil, ("in the pair, %s"):format(problem)
    end
    sides[index] = checked
  end
  return tree.list(node, sides)
end

function checks.list(node, option)
  if not node.items and not node.may_be_list then
    return mismatch("a list, such as [1, 2]", node)
  end
  local items, problems = {}, {}
  for index, item in ipairs(node.items or {}) do
    local checked, problem = item, nil
    if option.of then
      checked, problem = checks[option.of](item, option)
    end
    items[index] = checked
    if problem then
      problems[#problems + 1] = ("item %d: %s"):format(index, problem)
    end
  end
  if #problems > 0 then
    return nil, text.series(problems)
  end
  return tree.list(node, items)
end

---@param pattern string
---@param pick "one"|"latest"|"all"
---@return string[]? paths
---@return string? problem
function option_types.match_files(pattern, pick)
  local itself = fs.expand_home(pattern)
  if fs.kind(itself) then
    return { itself }
  end
  local paths, problem = glob.pick(pattern, pick)
  for _, path in ipairs(paths or {}) do
    if not utf8.len(path) then
      return nil, ("the name of the match %s is not UTF-8; rename it"):format(text.quote(path))
    end
  end
  return paths, problem
end

function checks.file(node, option)
  if option.optional and node.value == "" then
    return tree.literal(scalar.null, node)
  end
  local found = {}
  local patterns = option.pick == "all" and node.items or { node }
  for _, pattern in ipairs(patterns) do
    if pattern.value == nil or pattern.value == "" or type(pattern.value) == "boolean" then
      return mismatch("a path or a pattern", pattern)
    end
    local paths, problem = option_types.match_files(tree.word(pattern), option.pick or "one")
    if not paths then
      return nil, problem
    end
    for _, path in ipairs(paths) do
      found[#found + 1] = tree.literal(path, pattern)
    end
  end
  return option.pick == "all" and tree.list(node, found) or found[1]
end

---@param node jobrun.Node
---@param option jobrun.Option
---@return jobrun.Node? checked
---@return string? problem
function option_types.check(node, option)
  local checked, problem = (option.check or checks[option.type])(node, option)
  if problem then
    problem = problem .. option_types.sweep_hint(node)
  end
  if problem and option.hint then
    problem = problem .. "; " .. option.hint
  end
  return checked, problem
end

return option_types
