-- Expands the templates of one string.
local lazy = require "jobrun.internal.base.lazy"
local limits = require "jobrun.internal.base.limits"
local lint = require "jobrun.internal.config.lint"
local scalar = require "jobrun.internal.data.scalar"
local system = require "jobrun.internal.c.system"
local template_parser = require "jobrun.internal.config.template_parser"
local text = require "jobrun.internal.base.text"
local tree = require "jobrun.internal.data.tree"

local HydraExpansion = lazy "jobrun.internal.config.hydra.expansion"
local json_writer = lazy "jobrun.internal.data.json_writer"
local plain = lazy "jobrun.internal.data.plain"
local spelling = lazy "jobrun.internal.base.spelling"
local template_hooks = lazy "jobrun.internal.config.template_hooks"
local template_kinds = lazy "jobrun.internal.config.template_kinds"

local templates = {}

---What all the runs of a job share, so that each sees the same time and the same files.
---@class jobrun.Surroundings
---@field now integer
---@field microseconds integer Past `now`.
---@field matches table<string, {[1]: string[]?, [2]: string?}>
---@field loaded table<string, {[1]: jobrun.Node?, [2]: string?}>
---@field loaded_nodes integer
---@field best_runs? table<string, jobrun.BestRun>
---@field eval_budget? jobrun.Budget

---The expansion of one string. A step that has no value returns false, having said why.
---@class jobrun.Expansion
---@field resolver jobrun.Resolver
---@field place jobrun.Place
---@field node jobrun.Node
---@field lone? jobrun.Template The template that is the whole string.
---@field waits_for_rank? boolean Its value is known only for a given rank.
local Expansion = {}
Expansion.__index = Expansion
templates.Expansion = Expansion

---@return jobrun.Surroundings
function templates.surroundings()
  local time = system.time()
  return {
    now = math.floor(time),
    microseconds = math.floor(time % 1 * 1e6),
    matches = {},
    loaded = {},
    loaded_nodes = 0,
  }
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

---Something from outside the description. It is recorded, and a resumed run's own templates get the same again.
---@param name string
---@param read fun(): jobrun.Node|false
---@return jobrun.Node|false
function Expansion:input(name, read)
  local node = (self.node.source.inputs or {})[name] or read()
  self.resolver.inputs[name] = node or nil
  return node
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

---@param parts jobrun.Parts Those of a template.
---@return boolean
function Expansion:is_word_of_command(parts)
  local holder = self.place.parent
  if not (self.lone and self.lone.parts == parts and holder) then
    return false
  end
  return holder.key == "command" and holder.parent == self.resolver.root
end

---@param bytes integer
function Expansion:count_text(bytes)
  self.resolver.text_bytes = self.resolver.text_bytes + bytes
  if self.resolver.text_bytes > limits.text_bytes then
    self:give_up("the templates expand to " .. tree.TOO_LONG)
  end
end

---@param path string[]
---@param start jobrun.Place
---@return jobrun.Place|false place
---@return string? problem
function Expansion:follow(path, start)
  local place, problem = self.resolver:find(path, start)
  local step = place
  while step and step ~= start and step.parent do
    lint.check_item(step.parent.content, self.node, self.place:name(), self.resolver.problems)
    step = step.parent
  end
  return place, problem
end

---@param data jobrun.Node What `load` has read.
---@param written jobrun.Node A text in it that looks like a template.
---@return jobrun.Node|false
function Expansion:with_loaded_templates(data, written)
  local message =
    "what ${load:...} reads is data, so this stays text; for its templates, make the file a group's choice in `extends`"
  self.resolver.problems:warn_at(written, self.place:name(), message)
  return data
end

---@param place jobrun.Place
---@return boolean
function Expansion.is_unset(_, place)
  return place.node ~= nil and place.node.value == "???"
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
  if type(template.parts[1]) == "string" and not template.kind then
    return text.quote(template.parts[1] --[[@as string]])
  end
  return "a template"
end

---A value as part of a string.
---@param node jobrun.Node
---@param template jobrun.Template
---@return string|false
function Expansion:text_of(node, template)
  if type(node.value) == "number" then
    return scalar.format_number(node.value)
  elseif node.value ~= nil and node.value ~= scalar.null then
    return tostring(node.value)
  elseif node.items and select(3, tree.measure(node)) == 1 then
    local option = not template.kind and self.resolver.job_options[template.parts[1]]
    if option and option.type == "pair" and #node.items == 2 then
      return tree.word(node.items[1]) .. "x" .. tree.word(node.items[2])
    end
    return json_writer.encode(plain.from_node(node))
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
    self:count_text(piece and #piece or 0)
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

---@param name string
---@return false
function Expansion:fail_as_unknown(name)
  local known = { "best", "env", "eval", "flags", "glob", "latest", "load", "now", "oc.select", "rank", "run" }
  for _, own in ipairs(text.sorted_keys(self.resolver.job:template_hooks())) do
    table.insert(known, own)
  end
  local hint = spelling.hint(name, known)
  if name == "hydra" then
    hint = "; the run directory is ${run:dir}, and Hydra's files are read with --dialect hydra"
  elseif hint == "" then
    hint = ("; a function hooks.templates.%s would answer it"):format(text.excerpt(name))
  end
  return self:fail(
    ("${%s:...} is no template (there are %s; \\${ is text)%s"):format(text.excerpt(name), text.series(known), hint)
  )
end

---@param template jobrun.Template
---@return jobrun.Node|false
function Expansion:answer(template)
  local name = template.kind
  if not name then
    return template_kinds.reference(self, template.parts)
  elseif template_kinds.by_name[name] then
    return template_kinds.by_name[name](self, template.parts)
  end
  return template_hooks.answer(self, name, template.parts)
end

---@param template jobrun.Template
---@return jobrun.Node|false
function Expansion:evaluate(template)
  local resolver = self.resolver
  resolver.depth = resolver.depth + 1
  if resolver.depth > limits.reference_depth then
    self:give_up(("more than %d templates wait for one another, which is the limit"):format(limits.reference_depth))
  end
  local node = self:answer(template)
  resolver.depth = resolver.depth - 1
  return node
end

---A string whose value depends on the rank stays as it is, until there is one.
---@param resolver jobrun.Resolver
---@param place jobrun.Place
---@param node jobrun.Node
---@return jobrun.Node|false
function templates.expand(resolver, place, node)
  local class = node.source.dialect and HydraExpansion.__index or Expansion
  local expansion = setmetatable({ resolver = resolver, place = place, node = node }, class)
  local parts, problem = template_parser.parse(node.value, node.source.dialect)
  if not parts then
    return expansion:fail(problem or "")
  end
  expansion.lone = template_parser.lone(parts)
  local value = expansion:value(parts)
  if not value and expansion.waits_for_rank then
    return node
  end
  return value or false
end

return templates
