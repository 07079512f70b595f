-- Where templates under Hydra's dialect differ from jobrun's.
local fs = require "jobrun.internal.base.fs"
local keypath = require "jobrun.internal.data.keypath"
local null = require("jobrun.internal.data.scalar").null
local python_text = require "jobrun.internal.config.hydra.python_text"
local template_arguments = require "jobrun.internal.config.template_arguments"
local template_hooks = require "jobrun.internal.config.template_hooks"
local template_kinds = require "jobrun.internal.config.template_kinds"
local templates = require "jobrun.internal.config.templates"
local text = require "jobrun.internal.base.text"
local tree = require "jobrun.internal.data.tree"

local Base = templates.Expansion

---@class jobrun.HydraExpansion: jobrun.Expansion
local Expansion = setmetatable({}, { __index = Base })
Expansion.__index = Expansion

---List items count from 0, and may stand in brackets.
---@param path string[]
---@param place jobrun.Place
---@return jobrun.Place|false place
---@return string? problem
function Expansion:follow(path, place)
  local resolver = self.resolver
  for _, key in ipairs(keypath.split((keypath.join(path):gsub("%[(.-)%]", ".%1"):gsub("^%.", "")))) do
    local inside = resolver:open(place)
    if inside and inside.items then
      local index = key:find("^%-?%d+$") and math.tointeger(tonumber(key))
      if not index then
        -- Not even oc.select takes this for a missing key.
        return self:fail(("%s is a list, so it has no key %s"):format(text.quote(place:name()), text.quote(key)))
      elseif not inside.items[index + 1] then
        return false,
          ("%s is a list of %s, counted from 0"):format(text.quote(place:name()), text.count(#inside.items, "item"))
      end
      key = tostring(index + 1)
    end
    local found, problem = resolver:find({ key }, place)
    if not found then
      return false, problem
    end
    place = found
  end
  return place
end

---@param place jobrun.Place
---@return boolean
function Expansion:is_unset(place)
  return Base.is_unset(self, place) or not place.node and place.declared ~= nil and place.declared.is_own == true
end

---@param place jobrun.Place
---@return jobrun.Node|false
function Expansion:value_of(place)
  if place.node and place.node.value == "???" then
    local name = text.excerpt(place:name())
    return self:fail(("%s is still ??? (at %s); give it a value"):format(name, tree.where(place.node)))
  end
  return Base.value_of(self, place)
end

---@param expansion jobrun.HydraExpansion
---@param node jobrun.Node
---@param source jobrun.Source
---@return jobrun.Node|false
local function with_references(expansion, node, source)
  local copy = tree.copy(node)
  copy.source = source
  if tree.is_template(copy) and copy.value:find("%${[^}]*:") then
    local message = "a loaded file may refer to keys, and hold no other template; make it a group's choice"
    return expansion.resolver:fail(expansion.place, message, node)
  end
  local children = copy.items or copy.fields or {}
  for key, child in pairs(children) do
    children[key] = with_references(expansion, child, source) or tree.literal(null, child)
  end
  return copy
end

---Its references are resolved, as they would be in Hydra. Data never gets anything else run.
---@param data jobrun.Node
---@return jobrun.Node|false
function Expansion:with_loaded_templates(data)
  if not (self.lone and self.lone.kind == "load" and data.value == nil) then
    return self:fail "the loaded file has templates, so it must be a map or a list, and ${load:...} must stand alone"
  end
  return with_references(self, data, { name = data.source.name, layer = data.source.layer, dialect = "hydra" })
end

---@param node jobrun.Node
---@return string|false
function Expansion:text_of(node)
  return python_text.of(node)
    or self:fail(("%s can't be part of a text as it would be in Hydra"):format(tree.describe(node)))
end

---@type table<string, fun(expansion: jobrun.HydraExpansion, arguments: jobrun.Arguments): jobrun.Node|false>
local kinds = {}
local MOST_ARGUMENTS = { env = 2, ["oc.env"] = 2, now = 1, hydra = 1, eval = 1 }

function kinds.env(expansion, arguments)
  local name = arguments:text(1)
  if not name then
    return false
  elseif arguments.count == 1 then
    return template_kinds.by_name.env(expansion, { name })
  end
  local value = template_kinds.variable(expansion, name)
  if not (value and tree.is_absent(value)) then
    return value
  end
  local default = arguments:value(2)
  if not default or tree.is_absent(default) then
    return default
  end
  local written = expansion:text_of(default)
  return written and expansion:literal(written)
end
kinds["oc.env"] = kinds.env

function kinds.now(expansion, arguments)
  local format = arguments:text(1)
  -- Hydra's time has no zone.
  return format and template_kinds.by_name.now(expansion, { (format:gsub("%%.", { ["%z"] = "", ["%Z"] = "" })) })
end

---@param job jobrun.Description
---@param resolver jobrun.Resolver
---@return string name Hydra's is that of the script.
local function job_name(job, resolver)
  local root = assert(resolver.root.node)
  for _, word in ipairs((root.fields.command or root).items or {}) do
    if type(word.value) == "string" and word.value:find("^[^-].*%.py$") then
      return (fs.stem(word.value))
    end
  end
  return job.stem
end

---@param expansion jobrun.HydraExpansion
---@param name string
---@return jobrun.Node|false
local function fact_of_hydra(expansion, name)
  local job, key = expansion.resolver.job, name:match("^runtime%.choices%.(.+)$")
  if name == "runtime.cwd" then
    return expansion:literal(fs.absolute("."))
  elseif name == "job.num" then
    return expansion:literal(job.sweep_number and job.sweep_number - 1 or null)
  elseif name == "job.name" and job.hydra_job_name then
    return expansion.resolver:expanded(expansion.place, job.hydra_job_name)
  elseif name == "job.name" then
    return expansion:literal(job_name(job, expansion.resolver))
  elseif key and job.composition and not key:find("^hydra/") and not key:find(".", 1, true) then
    local choice = (job.composition.groups[key] or {}).choice
    return expansion:literal(choice and not choice.is_list and choice.names[1] or null)
  end
  local message =
    "${hydra:%s} is not answered here; there are runtime.output_dir, runtime.cwd, runtime.choices.GROUP, job.name and job.num"
  return expansion:fail(message:format(text.excerpt(name)))
end

function kinds.hydra(expansion, arguments)
  local name = arguments:text(1)
  if name == "runtime.output_dir" then
    return template_kinds.by_name.run(expansion, { "dir" })
  end
  return name and expansion:input("hydra:" .. name, function()
    return fact_of_hydra(expansion, name)
  end)
end

-- Their product stays within 64 bits, where Python's integers have no end.
local MOST_DIGITS = 18
local PYTHON_DIFFERS = { "%*%*", "%-%-", "%.%.", "0[xX]" }
local SHARED_FUNCTIONS = { abs = true, int = true, max = true, min = true }

---@param code string
---@return boolean
local function is_same_in_lua(code)
  local digits, has_floats = 0, code:gsub("//", ""):find("/") ~= nil
  for number in code:gmatch("%f[%w_.][%d.][%w_.]*") do
    if number:find("^%d+$") then
      digits = digits + #number
    else
      has_floats = true
    end
  end
  for word in code:gmatch("%f[%w_][%a_][%w_]*") do
    if not SHARED_FUNCTIONS[word] then
      return false
    end
  end
  for _, pattern in ipairs(PYTHON_DIFFERS) do
    if code:find(pattern) then
      return false
    end
  end
  return not code:find("[^%w_%s.,()+*/%%-]") and digits <= MOST_DIGITS and not (has_floats and code:find("//", 1, true))
end

---A Hydra project's `eval` is Python's.
function kinds.eval(expansion, arguments)
  local code = arguments:text(1)
  if code and not is_same_in_lua(code) then
    local message =
      "%s is more than the arithmetic that Python and Lua share; let a function hooks.templates.eval answer it"
    return expansion:fail(message:format(text.quote(code)))
  end
  return code and template_kinds.by_name.eval(expansion, { code })
end

---@param template jobrun.Template
---@return jobrun.Node|false
function Expansion:answer(template)
  local name, parts = template.kind, template.parts
  if name == "eval" and self.resolver.job:template_hooks().eval then
    return template_hooks.answer(self, name, parts)
  elseif not kinds[name] then
    return Base.answer(self, template)
  end
  local arguments = template_arguments.read(self, parts)
  if arguments and (arguments.count == 0 or arguments.count > MOST_ARGUMENTS[name]) then
    return self:fail(
      ("${%s:...} has %s; quote one that has a comma"):format(name, text.count(arguments.count, "argument"))
    )
  end
  return arguments and kinds[name](self, arguments)
end

return Expansion
