-- What each kind of template gives.
local file = require "jobrun.internal.data.file"
local keypath = require "jobrun.internal.data.keypath"
local lazy = require "jobrun.internal.base.lazy"
local limits = require "jobrun.internal.base.limits"
local lint = require "jobrun.internal.config.lint"
local null = require("jobrun.internal.data.scalar").null
local option_types = require "jobrun.internal.config.option_types"
local text = require "jobrun.internal.base.text"
local tree = require "jobrun.internal.data.tree"
local user_error = require "jobrun.internal.base.user_error"

local eval = lazy "jobrun.internal.config.eval"
local template_arguments = lazy "jobrun.internal.config.template_arguments"
local template_best = lazy "jobrun.internal.config.template_best"
local template_flags = lazy "jobrun.internal.config.template_flags"

---By what stands before the colon.
local kinds = {}
local template_kinds = { by_name = kinds }

---As in OmegaConf, ${.a} is a sibling, and each further dot goes up a level.
---@param expansion jobrun.Expansion
---@param name string
---@return jobrun.Place|false place
---@return string? problem
local function find_key(expansion, name)
  local dots, rest = name:match("^(%.*)(.*)$")
  local start = #dots > 0 and expansion.place or expansion.resolver.root
  for _ = 1, #dots do
    start = start.parent or start
  end
  return expansion:follow(keypath.split(rest), start)
end

---@param expansion jobrun.Expansion
---@param place jobrun.Place
---@return jobrun.Node|false
local function referred_value(expansion, place)
  local node = expansion:value_of(place)
  if node and node.value ~= nil then
    -- An error about the value belongs to the line that refers to it.
    return expansion:literal(node.value)
  end
  return node
end

---@param expansion jobrun.Expansion
---@param parts jobrun.Parts
---@return jobrun.Node|false
function template_kinds.reference(expansion, parts)
  local name = expansion:argument(parts)
  if not name then
    return false
  end
  local place, problem = find_key(expansion, name)
  if problem then
    local hint = ""
    if name:find("^[%u_][%u%d_]*$") then
      hint = ("; a variable is ${env:%s}, and \\${%s} is text for a shell"):format(name, name)
    elseif name == "run.dir" then
      problem = "there is no such key; the run directory is ${run:dir}"
    end
    return expansion:fail(("${%s}: %s%s"):format(text.excerpt(name), problem, hint))
  end
  return place and referred_value(expansion, place)
end

---@param expansion jobrun.Expansion
---@param parts jobrun.Parts
---@return jobrun.Node|false
kinds["oc.select"] = function(expansion, parts)
  local arguments = template_arguments.read(expansion, parts)
  if arguments and arguments.count ~= 1 and arguments.count ~= 2 then
    return expansion:fail "oc.select takes a key and perhaps a default, as in ${oc.select:train.lr,0.1}"
  end
  local name = arguments and arguments:text(1)
  if not (arguments and name) then
    return false
  end
  local place, problem = find_key(expansion, name)
  if not problem and not (place and expansion:is_unset(place)) then
    return place and referred_value(expansion, place)
  elseif arguments.count == 2 then
    return arguments:value(2)
  end
  return expansion:literal(null)
end

---@param parts jobrun.Parts
---@return jobrun.Parts name
---@return jobrun.Parts? default
local function split_at_comma(parts)
  for index, part in ipairs(parts) do
    local comma = type(part) == "string" and part:find(",", 1, true)
    if comma then
      ---@cast part string
      local name, first = table.move(parts, 1, index - 1, 1, {}), part:match("^%s*(.*)", comma + 1)
      name[index] = part:sub(1, comma - 1)
      local default = {}
      if first ~= "" then
        default[1] = first
      end
      return name, table.move(parts, index + 1, #parts, #default + 1, default)
    end
  end
  return parts
end

---@param expansion jobrun.Expansion
---@param name string
---@return jobrun.Node|false value Null if it isn't set.
function template_kinds.variable(expansion, name)
  return expansion:input("env:" .. name, function()
    local set = os.getenv(name)
    if set and not utf8.len(set) then
      return expansion:fail(("the variable %s is not UTF-8 text"):format(name))
    end
    return expansion:literal(set or null)
  end)
end

---@param expansion jobrun.Expansion
---@param parts jobrun.Parts
---@return jobrun.Node|false
function kinds.env(expansion, parts)
  local name_parts, default = split_at_comma(parts)
  local name = expansion:argument(name_parts)
  if not name then
    return false
  end
  local value = template_kinds.variable(expansion, name)
  if not value then
    return false
  elseif not tree.is_absent(value) then
    return value
  elseif not default then
    name = text.excerpt(name)
    return expansion:fail(
      ("the variable %s is not set; set it, or give a default: ${env:%s,DEFAULT}"):format(name, name)
    )
  elseif #default == 1 and type(default[1]) == "string" then
    local written = text.trim(default[1] --[[@as string]])
    if written == "null" then
      return expansion:literal(null)
    end
    local _, unquoted = written:match("^(['\"])(.*)%1$")
    return expansion:literal(unquoted or written)
  end
  return expansion:value(default)
end
kinds["oc.env"] = kinds.env

---@param expansion jobrun.Expansion
---@param parts jobrun.Parts
---@return jobrun.Node|false
function kinds.now(expansion, parts)
  local format = expansion:join(parts)
  if not format then
    return false
  end
  local shared = expansion.resolver.surroundings
  local beyond_c = { ["%s"] = shared.now, ["%f"] = ("%06d"):format(shared.microseconds) }
  local ok, formatted = pcall(os.date, format:gsub("%%.", beyond_c), shared.now)
  if not ok or type(formatted) ~= "string" or format == "" then
    return expansion:fail(("%s is no format of C's strftime, such as %%Y%%m%%d-%%H%%M%%S"):format(text.quote(format)))
  end
  return expansion:input("now:" .. format, function()
    return expansion:literal(formatted)
  end)
end

---@param expansion jobrun.Expansion
---@param pattern string
---@param pick "one"|"latest"
---@return jobrun.Node|false
local function match(expansion, pattern, pick)
  local known = expansion.resolver.surroundings.matches
  known[pick .. pattern] = known[pick .. pattern] or { option_types.match_files(pattern, pick) }
  local paths, problem = table.unpack(known[pick .. pattern], 1, 2)
  if not paths then
    return expansion:fail(problem or "")
  end
  return expansion:literal(paths[1])
end

---@param expansion jobrun.Expansion
---@param pattern string
---@return jobrun.Node|false
local function load_match(expansion, pattern)
  local path, shared = match(expansion, pattern, "one"), expansion.resolver.surroundings
  if not path then
    return false
  end
  local loaded = shared.loaded[path.value]
  if not loaded then
    loaded = { user_error.catch(file.read_data, path.value, expansion.resolver.problems.warn) }
    -- A first look is muted, and must not swallow the file's warnings.
    if not expansion.resolver.problems.is_muted then
      shared.loaded[path.value] = loaded
    end
    if loaded[1] then
      shared.loaded_nodes = shared.loaded_nodes + tree.measure(loaded[1])
    end
    if shared.loaded_nodes > limits.nodes then
      expansion:give_up("together the loaded files have " .. tree.TOO_MANY)
    end
  end
  if not loaded[1] then
    return expansion:fail(loaded[2] or "")
  end
  local source = loaded[1].source
  local written = source.content:find("${", 1, true) and lint.find_template_text(loaded[1])
  if written then
    return expansion:with_loaded_templates(loaded[1], written)
  end
  return loaded[1]
end

---@param kind string
---@param read fun(expansion: jobrun.Expansion, pattern: string, pick: "one"|"latest"): jobrun.Node|false
---@param pick "one"|"latest"
---@return fun(expansion: jobrun.Expansion, parts: jobrun.Parts): jobrun.Node|false
local function of_files(kind, read, pick)
  return function(expansion, parts)
    local pattern = expansion:argument(parts)
    if not pattern then
      return false
    end
    return expansion:input(kind .. ":" .. pattern, function()
      return read(expansion, pattern, pick)
    end)
  end
end

kinds.glob = of_files("glob", match, "one")
kinds.latest = of_files("latest", match, "latest")
kinds.load = of_files("load", load_match, "one")
kinds.best = template_best

---@param expansion jobrun.Expansion
---@param parts jobrun.Parts
---@return jobrun.Node|false
function kinds.eval(expansion, parts)
  return eval.run(expansion, parts)
end

---@param expansion jobrun.Expansion
---@param parts jobrun.Parts
---@return jobrun.Node|false
function kinds.run(expansion, parts)
  local name = expansion:argument(parts)
  if not name then
    return false
  end
  local fact = expansion.resolver.facts[name]
  if not fact then
    return expansion:fail(
      ("${run:%s} does not exist; there are ${run:dir} and ${run:world_size}"):format(text.excerpt(name))
    )
  end
  return expansion:input("run:" .. name, function()
    local value, problem = fact(expansion.resolver)
    if value then
      return expansion:literal(value)
    elseif problem ~= nil then
      return expansion:fail(problem)
    end
    return false
  end)
end

---@param expansion jobrun.Expansion
---@param parts jobrun.Parts
---@return jobrun.Node|false
function kinds.rank(expansion, parts)
  local name, rank = expansion:argument(parts), expansion.resolver.rank
  if not name then
    return false
  elseif name ~= "global" and name ~= "local" then
    return expansion:fail(
      ("${rank:%s} does not exist; there are ${rank:global} and ${rank:local}"):format(text.excerpt(name))
    )
  elseif rank then
    return expansion:literal(rank[name])
  end
  return expansion:wait_for_rank(("${rank:%s}"):format(name))
end

---@param expansion jobrun.Expansion
---@param parts jobrun.Parts
---@return jobrun.Node|false
function kinds.flags(expansion, parts)
  local name = expansion:argument(parts)
  if not name then
    return false
  end
  local function fail(problem)
    return expansion:fail(("${flags:%s}: %s"):format(text.excerpt(name), problem))
  end
  if not expansion:is_word_of_command(parts) then
    return fail "it gives several words, so it must stand alone as a word of `command`"
  elseif name == "" then
    return fail "name the key of a map, as in ${flags:train}"
  end
  local place, problem = find_key(expansion, name)
  if problem then
    return fail(problem)
  end
  local map = place and expansion:value_of(place)
  if not map then
    return false
  elseif not map.keys then
    return fail("expected a map, found " .. tree.describe(map))
  end
  local words = tree.list(expansion.node)
  problem = template_flags.each_word(map, "", function(word)
    expansion:count_text(#word)
    table.insert(words.items, expansion:literal(word))
  end)
  if problem then
    return fail(problem)
  end
  return words
end

return template_kinds
