-- ${eval:...}: a Lua expression over the description, on a budget and without I/O. It runs in a
-- coroutine that yields for each key it reads, so resolving that key is not on its budget.
local eval_library = require "jobrun.internal.config.eval_library"
local keypath = require "jobrun.internal.data.keypath"
local limits = require "jobrun.internal.base.limits"
local plain = require "jobrun.internal.data.plain"
local sandbox = require "jobrun.internal.c.sandbox"
local text = require "jobrun.internal.base.text"
local tree = require "jobrun.internal.data.tree"

local eval = {}

-- Each eval adds this much to the budget, so that any number of small ones fit.
local OWN_STEPS = 200
local OWN_BYTES = 4096
local LONGEST_EXPRESSION = 65536

---@class jobrun.Evaluation
---@field expansion jobrun.Expansion
---@field places table<table, jobrun.Place> What each stand-in table stands for.

local yield = coroutine.yield

---The sandbox yields one of these, and gets a value back.
---@alias jobrun.Question fun(evaluation: jobrun.Evaluation, holder: table, key: any): boolean, any

---@type jobrun.Question, jobrun.Question
local read_key, read_length

local STAND_IN = {
  __index = function(holder, key)
    return yield(read_key, holder, key)
  end,
  __len = function(holder)
    return yield(read_length, holder)
  end,
  __newindex = function()
    error("an eval cannot change the description", 0)
  end,
}

---@param evaluation jobrun.Evaluation
---@param place jobrun.Place
---@return table
local function stand_in(evaluation, place)
  local holder = setmetatable({}, STAND_IN)
  evaluation.places[holder] = place
  return holder
end

function read_key(evaluation, holder, key)
  local expansion, parent = evaluation.expansion, evaluation.places[holder]
  local resolver = expansion.resolver
  local name = type(key) == "number" and tostring(math.tointeger(key)) or tostring(key)
  local builtin = not parent.parent and eval_library.globals[name]
  if builtin and not (parent.node.fields[name] or parent.declared.children[name]) then
    return true, builtin
  end
  local inside = resolver:open(parent)
  if inside and inside.items and tonumber(name) == #inside.items + 1 then
    -- Where ipairs stops.
    return true, nil
  end
  local place, problem = resolver:find({ name }, parent)
  if not place then
    if problem == nil then
      return false
    end
    local path = parent.parent and parent:name() .. "." .. name or name
    return expansion:fail(("eval reads %s: %s"):format(text.quote(path), problem))
  end
  inside = resolver:open(place)
  if inside and inside.value == nil then
    return true, stand_in(evaluation, place)
  end
  local node = inside and expansion:value_of(place)
  return node ~= false, node and plain.from_node(node)
end

function read_length(evaluation, holder)
  local inside = evaluation.expansion.resolver:open(evaluation.places[holder])
  return inside ~= false, inside and #(inside.items or inside.keys or "")
end

---@param byte string
---@return string
local function escaped(byte)
  return ("\\%03d"):format(byte:byte())
end

---Nested templates become variables, or escaped text inside a string: never code.
---@param expansion jobrun.Expansion
---@param parts jobrun.Parts
---@return string|false code
---@return any[]? values
local function assemble(expansion, parts)
  local pieces, values, count = {}, {}, 0
  for index, part in ipairs(parts) do
    local node = type(part) == "table" and expansion:evaluate(part)
    if type(part) == "string" then
      pieces[index] = part
    elseif node and part.is_quoted then
      local piece = expansion:text_of(node, part)
      if piece and #piece > LONGEST_EXPRESSION then
        return expansion:fail("a text inside an eval is too long")
      end
      pieces[index] = piece and piece:gsub("%W", escaped)
    elseif node then
      count = count + 1
      values[count], pieces[index] = plain.from_node(node), (" _nested[%d] "):format(count)
    end
    if not pieces[index] then
      return false
    end
  end
  return table.concat(pieces), values
end

---@param code string
---@return boolean
local function is_one_string(code)
  local quote, inside = text.trim(code):match("^(['\"])(.*)%1$")
  return quote ~= nil and not inside:gsub("\\.", ""):find(quote, 1, true)
end

---@param code string It is no Lua.
---@return string
local function syntax_hint(code)
  if code:find("**", 1, true) then
    return "; a power is ^"
  elseif code:find("!=", 1, true) then
    return "; not equal is ~="
  elseif code:find(" if ", 1, true) then
    return "; a choice is `test and a or b`"
  elseif text.has_curly_quotes(code) then
    return "; " .. text.CURLY_QUOTES
  end
  return ""
end

---@param expansion jobrun.Expansion
---@param code string
---@param environment table
---@return function|false
local function compile(expansion, code, environment)
  if #code > LONGEST_EXPRESSION then
    return expansion:fail(("the eval is longer than %d bytes, which is the limit"):format(LONGEST_EXPRESSION))
  elseif is_one_string(code) then
    return expansion:fail(
      "this eval is one quoted string, which would be its value; drop the quotes, as in ${eval:lr * 2}"
    )
  end
  local chunk, problem = load("local _nested = ... return " .. code, "=eval", "t", environment)
  if chunk and code:find(",", 1, true) and not load("return (" .. code .. "\n)", "=eval", "t") then
    return expansion:fail "the eval has several values; a number has a decimal point, and a list stands in { }"
  elseif chunk then
    return chunk
  end
  local reason = (problem or ""):gsub("^eval:%d+: ", "")
  return expansion:fail(("eval is no Lua expression: %s%s"):format(reason, syntax_hint(code)))
end

local strings = getmetatable("")

---@param evaluation jobrun.Evaluation
---@param thread thread
---@param answer any What it is resumed with first.
---@return boolean ok
---@return any value
local function drive(evaluation, thread, answer)
  local expansion = evaluation.expansion
  local shared = expansion.resolver.surroundings
  local budget = shared.eval_budget
    or { steps = limits.eval_steps, bytes = limits.eval_bytes, seconds = limits.eval_seconds }
  shared.eval_budget, budget.steps, budget.bytes = budget, budget.steps + OWN_STEPS, budget.bytes + OWN_BYTES
  while true do
    strings.__index = eval_library.string
    local ok, result, holder, key = sandbox.resume(budget, thread, answer)
    strings.__index = string
    -- Answering takes about as long as this many steps.
    budget.steps = budget.steps - 100
    if budget.steps < 0 then
      expansion:give_up(
        ("eval takes more than %d steps or %g s, which is the limit"):format(limits.eval_steps, limits.eval_seconds)
      )
    elseif budget.bytes < 0 then
      expansion:give_up(("eval needs more than %d MiB, which is the limit"):format(limits.eval_bytes >> 20))
    elseif not ok then
      local message = type(result) == "string" and result:gsub("^eval:%d+: ", "") or "an error that has no text"
      return expansion:fail("eval failed: " .. text.excerpt(message, 300))
    elseif coroutine.status(thread) == "dead" then
      return true, result
    end
    ok, answer = result(evaluation, holder, key)
    if not ok then
      return false
    end
  end
end

---@param expansion jobrun.Expansion
---@param parts jobrun.Parts
---@return jobrun.Node|false
function eval.run(expansion, parts)
  ---@type jobrun.Evaluation
  local evaluation = { expansion = expansion, places = {} }
  local code, values = assemble(expansion, parts)
  local chunk = code and compile(expansion, code, stand_in(evaluation, expansion.resolver.root))
  if code and text.trim(code) == "" then
    return expansion:fail("the eval is empty")
  end
  local is_sound, value = false, nil
  if chunk then
    is_sound, value = drive(evaluation, coroutine.create(chunk), values)
  end
  if not is_sound then
    return false
  end
  local node = plain.to_node(value, {
    source = expansion.node.source,
    line = expansion.node.line,
    report = function(path, problem)
      is_sound = expansion:fail(
        ("eval's result%s: %s"):format(#path > 0 and " at " .. text.excerpt(keypath.join(path)) or "", problem)
      )
    end,
    known = function(holder)
      local place = evaluation.places[holder]
      if not place then
        return nil
      end
      local resolved = expansion:value_of(place)
      is_sound = is_sound and resolved ~= false
      return resolved or tree.map(expansion.node)
    end,
  })
  return is_sound and node
end

return eval
