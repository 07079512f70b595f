-- What each kind of template gives.
local file = require "jobrun.data.file"
local keypath = require "jobrun.data.keypath"
local limits = require "jobrun.base.limits"
local null = require("jobrun.data.scalar").null
local option_types = require "jobrun.job.option_types"
local refusal = require "jobrun.base.refusal"
local scalar = require "jobrun.data.scalar"
local spelling = require "jobrun.base.spelling"
local template_parser = require "jobrun.job.template_parser"
local text = require "jobrun.base.text"
local tree = require "jobrun.data.tree"

local templates = {}

---What all the runs of a job share, so that each sees the same time and the same files.
---@class jobrun.Surroundings
---@field now integer
---@field matches table<string, {[1]: string[]?, [2]: string?}>
---@field loaded table<string, {[1]: jobrun.Node?, [2]: string?}>
---@field loaded_nodes integer
---@field eval_budget? jobrun.Budget

---The expansion of one string. A step that has no value returns false, having said why.
---@class jobrun.Expansion
---@field resolver jobrun.Resolver
---@field place jobrun.Place
---@field node jobrun.Node
---@field waits_for_rank? boolean Its value is known only for a given rank.
local Expansion = {}
Expansion.__index = Expansion

---@return jobrun.Surroundings
function templates.surroundings()
  return { now = os.time(), matches = {}, loaded = {}, loaded_nodes = 0 }
end

---@param message string
---@return false
function Expansion:fail(message)
  self.resolver.problems:add_at(self.node, self.place:name(), message)
  return false
end

---@param message string
function Expansion:give_up(message)
  self.resolver.problems:raise_at(self.node, self.place:name(), message)
end

---@param value any
---@return jobrun.Node
function Expansion:literal(value)
  return tree.literal(value, self.node)
end

---@param what string
---@return false
function Expansion:wait_for_rank(what)
  local name = self.place:name() .. "."
  if not name:find("^command%.") and not name:find("^launch%.env%.") then
    return self:fail(what .. " is known only in `command` and `launch.env`; a hook has ctx.rank")
  end
  self.waits_for_rank = true
  return false
end

---@param place jobrun.Place
---@return jobrun.Node|false
function Expansion:value_of(place)
  local node = self.resolver:resolve(place)
  if node and select(4, tree.measure(node)) then
    return self:wait_for_rank(("the value of %s"):format(text.quote(place:name())))
  end
  return node
end

---@param template jobrun.Template
---@return string
local function label(template)
  return type(template.parts[1]) == "string" and not template.kind and text.quote(template.parts[1] --[[@as string]])
    or "a template"
end

---A value as part of a string.
---@param node jobrun.Node
---@param template jobrun.Template
---@return string|false
function Expansion:text_of(node, template)
  if type(node.value) == "number" then
    return scalar.format_number(node.value)
  elseif node.value ~= nil and node.value ~= null then
    return tostring(node.value)
  elseif node.items and select(3, tree.measure(node)) == 1 then
    local option = not template.kind and self.resolver.job_options[template.parts[1]]
    if option and option.type == "pair" and #node.items == 2 then
      return tree.word(node.items[1]) .. "x" .. tree.word(node.items[2])
    end
    return require("jobrun.data.json_writer").encode(require("jobrun.data.plain").from_node(node))
  end
  return self:fail(("%s is %s, which cannot be part of a text"):format(label(template), tree.describe(node)))
end

---@param parts jobrun.Parts
---@return string|false
function Expansion:join(parts)
  local pieces, is_whole = {}, true
  for index, part in ipairs(parts) do
    ---@type string|jobrun.Template|false
    local piece = part
    if type(part) == "table" then
      local node = self:evaluate(part)
      piece = node and self:text_of(node, part)
    end
    pieces[index], is_whole = piece, is_whole and piece ~= false
    self.resolver.text_bytes = self.resolver.text_bytes + (piece and #piece or 0)
    if self.resolver.text_bytes > limits.text_bytes then
      self:give_up("the templates expand to " .. tree.TOO_LONG)
    end
  end
  return is_whole and table.concat(pieces)
end

---A lone template keeps its type.
---@param parts jobrun.Parts
---@return jobrun.Node|false
function Expansion:value(parts)
  local lone = template_parser.lone(parts)
  if lone then
    return self:evaluate(lone)
  end
  local joined = self:join(parts)
  return joined and self:literal(joined)
end

---@param parts jobrun.Parts
---@return string|false
function Expansion:argument(parts)
  local joined = self:join(parts)
  return joined and text.trim(joined)
end

---@alias jobrun.TemplateKind fun(self: jobrun.Expansion, parts: jobrun.Parts): jobrun.Node|false

---@type jobrun.TemplateKind
local function reference(self, parts)
  local name = self:argument(parts)
  if not name then
    return false
  end
  -- As in OmegaConf, ${.a} is a sibling, and each further dot goes up a level.
  local dots, rest = name:match("^(%.*)(.*)$")
  local start = #dots > 0 and self.place or self.resolver.root
  for _ = 1, #dots do
    start = start.parent or start
  end
  local place, problem = self.resolver:find(keypath.split(rest), start)
  if problem then
    local hint = name:find("^[%u_][%u%d_]*$")
      and ("; a variable is ${env:%s}, and \\${%s} is text for a shell"):format(name, name)
    return self:fail(("${%s}: %s%s"):format(text.excerpt(name), problem, hint or ""))
  end
  local node = place and self:value_of(place)
  -- An error about the value belongs to the line that refers to it.
  return node
      and node.value ~= nil
      and { value = node.value, source = self.node.source, line = self.node.line, is_literal = true }
    or node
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
      return name, table.move(parts, index + 1, #parts, first ~= "" and 2 or 1, { first ~= "" and first or nil })
    end
  end
  return parts
end

---@type table<string, jobrun.TemplateKind>
local kinds = {}

function kinds.env(self, parts)
  local name_parts, default = split_at_comma(parts)
  local name = self:argument(name_parts)
  local value = name and os.getenv(name)
  if not name then
    return false
  elseif value then
    return utf8.len(value) and self:literal(value) or self:fail(("the variable %s is not UTF-8 text"):format(name))
  elseif not default then
    name = text.excerpt(name)
    return self:fail(("the variable %s is not set; set it, or give a default: ${env:%s,DEFAULT}"):format(name, name))
  elseif #default == 1 and type(default[1]) == "string" then
    local written = text.trim(default[1] --[[@as string]])
    return self:literal(written == "null" and null or select(2, written:match("^(['\"])(.*)%1$")) or written)
  end
  return self:value(default)
end
kinds["oc.env"] = kinds.env

function kinds.now(self, parts)
  local format = self:join(parts)
  if not format then
    return false
  end
  local ok, formatted = pcall(os.date, format, self.resolver.surroundings.now)
  if not ok or type(formatted) ~= "string" or format == "" then
    return self:fail(("%s is no format of C's strftime, such as %%Y%%m%%d-%%H%%M%%S"):format(text.quote(format)))
  end
  return self:literal(formatted)
end

---@param self jobrun.Expansion
---@param parts jobrun.Parts
---@param pick "one"|"latest"
---@return jobrun.Node|false
local function match(self, parts, pick)
  local pattern, known = self:argument(parts), self.resolver.surroundings.matches
  if not pattern then
    return false
  end
  known[pick .. pattern] = known[pick .. pattern] or { option_types.match_files(pattern, pick) }
  local paths, problem = table.unpack(known[pick .. pattern], 1, 2)
  return paths and self:literal(paths[1]) or self:fail(problem)
end

function kinds.glob(self, parts)
  return match(self, parts, "one")
end

function kinds.latest(self, parts)
  return match(self, parts, "latest")
end

function kinds.load(self, parts)
  local path, shared = match(self, parts, "one"), self.resolver.surroundings
  if not path then
    return false
  end
  local loaded = shared.loaded[path.value]
  if not loaded then
    loaded = { refusal.catch(file.read_data, path.value, self.resolver.problems.warn) }
    -- A first look is muted, and must not swallow the file's warnings.
    shared.loaded[path.value] = not self.resolver.problems.is_muted and loaded or nil
    shared.loaded_nodes = shared.loaded_nodes + (loaded[1] and tree.measure(loaded[1]) or 0)
    if shared.loaded_nodes > limits.nodes then
      self:give_up("together the loaded files have " .. tree.TOO_MANY)
    end
  end
  return loaded[1] or self:fail(loaded[2] or "")
end

function kinds.eval(self, parts)
  return require("jobrun.job.eval").run(self, parts)
end

function kinds.run(self, parts)
  local name = self:argument(parts)
  local fact = name and self.resolver.facts[name]
  if not fact then
    return name
      and self:fail(("${run:%s} does not exist; there are ${run:dir} and ${run:world_size}"):format(text.excerpt(name)))
  end
  local value, problem = fact(self.resolver)
  return value and self:literal(value) or problem ~= nil and self:fail(problem)
end

function kinds.rank(self, parts)
  local name, rank = self:argument(parts), self.resolver.rank
  if name ~= "global" and name ~= "local" then
    return name
      and self:fail(
        ("${rank:%s} does not exist; there are ${rank:global} and ${rank:local}"):format(text.excerpt(name))
      )
  end
  return rank and self:literal(rank[name]) or self:wait_for_rank(("${rank:%s}"):format(name))
end

---@param template jobrun.Template
---@return jobrun.Node|false
function Expansion:evaluate(template)
  local kind = template.kind and kinds[template.kind] or not template.kind and reference
  if not kind then
    local known = { "env", "eval", "glob", "latest", "load", "now", "rank", "run" }
    local hint = template.kind == "hydra" and "; the run directory is ${run:dir}" or spelling.hint(template.kind, known)
    return self:fail(
      ("${%s:...} is no template (there are %s; \\${ is text)%s"):format(
        text.excerpt(template.kind),
        text.series(known),
        hint
      )
    )
  end
  local resolver = self.resolver
  resolver.depth = resolver.depth + 1
  if resolver.depth > limits.reference_depth then
    self:give_up(("more than %d templates wait for one another, which is the limit"):format(limits.reference_depth))
  end
  local node = kind(self, template.parts)
  resolver.depth = resolver.depth - 1
  return node
end

---A string whose value depends on the rank stays as it is, until there is one.
---@param resolver jobrun.Resolver
---@param place jobrun.Place
---@param node jobrun.Node
---@return jobrun.Node|false
function templates.expand(resolver, place, node)
  local expansion = setmetatable({ resolver = resolver, place = place, node = node }, Expansion)
  local parts, problem = template_parser.parse(node.value)
  if not parts then
    return expansion:fail(problem or "")
  end
  return expansion:value(parts) or expansion.waits_for_rank and node or false
end

return templates
