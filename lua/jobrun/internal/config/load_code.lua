-- Loads and checks the code that a description names: its network and its hooks.
local file = require "jobrun.internal.data.file"
local lazy = require "jobrun.internal.base.lazy"
local modules = require "jobrun.internal.config.modules"
local spelling = require "jobrun.internal.base.spelling"
local text = require "jobrun.internal.base.text"
local tree = require "jobrun.internal.data.tree"
local user_error = require "jobrun.internal.base.user_error"

local lua_reader = lazy "jobrun.internal.data.lua_reader"
local native_network = lazy "jobrun.internal.config.native_network"

local load_code = {}

local HOOKS = { "configure", "setup", "run", "on_error", "teardown", "finish" }
local IS_HOOK = {}
for _, name in ipairs(HOOKS) do
  IS_HOOK[name] = true
end

---@class jobrun.Hooks
---@field configure? fun(opt: table)
---@field setup? fun(ctx: jobrun.Context)
---@field run? fun(ctx: jobrun.Context)
---@field on_error? fun(ctx: jobrun.Context, err: any)
---@field teardown? fun(ctx: jobrun.Context)
---@field finish? fun(opt: table, status: jobrun.Status)

---@class jobrun.Network
---@field options? table
---@field new fun(opt: table, ctx: jobrun.Context): {train: fun(self: any)}

---@class jobrun.LoadedNetwork
---@field name string
---@field module? jobrun.Network
---@field python_file? string In place of `module`.
---@field options? jobrun.Node
---@field problem? string
---@field is_missing? boolean

---@param name string
---@param known string[]
---@return string
local function explain_missing(name, known)
  local _, tried = modules.find(name)
  local hint
  if text.has_curly_quotes(name) then
    hint = "; " .. text.CURLY_QUOTES
  elseif name:find("%.lua$") then
    hint = "; name the module without .lua"
  else
    hint = spelling.hint(name:match("[^.]*$"), known)
  end
  return ("no module %s: it is not built in, and there is no %s%s"):format(
    text.quote(name),
    text.excerpt(text.series(tried, "or"), 600),
    hint
  )
end

---@param name string
---@param options table
---@return jobrun.Node
local function options_of(name, options)
  local path = modules.find(name)
  local source = { name = path or name, layer = 0 }
  local node = lua_reader.to_node(options, source, path and file.read_text(path) or "", "options")
  source.find_lines = path and source.find_lines
  return node
end

---@param name string
---@return jobrun.LoadedNetwork
local function load_network(name)
  local path = modules.find(name, true)
  if path and path:find("%.so$") then
    return native_network.load(name, path)
  elseif not modules.exists(name) then
    local python_file = modules.find_python(name)
    if python_file then
      return { name = name, python_file = python_file }
    end
    local known = modules.networks()
    return {
      name = name,
      is_missing = true,
      problem = ("%s (networks: %s)"):format(explain_missing(name, known), text.series(known)),
    }
  end
  local module, problem = modules.load(name)
  if problem then
    return { name = name, problem = ("cannot load %s: %s"):format(name, problem) }
  elseif type(module) ~= "table" or type(module.new) ~= "function" then
    return { name = name, problem = name .. " must return a table with a function `new(opt, ctx)`" }
  elseif module.options == nil then
    return { name = name, module = module }
  end
  local options
  options, problem = user_error.catch(options_of, name, module.options)
  return { name = name, module = module, options = options, problem = problem }
end

---@type table<string, jobrun.LoadedNetwork>
local networks = {}

---@param name string As the description gives it.
---@return jobrun.LoadedNetwork
function load_code.network(name)
  networks[name] = networks[name] or load_network("networks." .. name)
  return networks[name]
end

---@param node jobrun.Node
---@param problems jobrun.Problems
---@return jobrun.Hooks
local function hooks_of_module(node, problems)
  local name = node.value
  local module, problem
  if modules.exists(name) then
    module, problem = modules.load(name)
  else
    problem = explain_missing(name, {})
  end
  if problem or type(module) ~= "table" then
    problems:add_at(
      node,
      "hooks",
      problem or ("the module %s must return a table of functions"):format(text.quote(name))
    )
    return {}
  end
  local hooks = {}
  for _, hook in ipairs(HOOKS) do
    if type(module[hook]) == "function" then
      hooks[hook] = module[hook]
    elseif module[hook] then
      problems:add_at(node, "hooks", ("%s.%s: expected a function, found a %s"):format(name, hook, type(module[hook])))
    end
  end
  -- A module may hold helpers too, so only a near miss is suspect.
  for key in pairs(module) do
    local meant = type(key) == "string" and not IS_HOOK[key] and spelling.nearest(key, HOOKS)
    if meant and not hooks[meant] then
      problems:warn_at(node, "hooks", ("%s.%s is no hook; did you mean '%s'?"):format(name, key, meant))
    end
  end
  return hooks
end

---@param node? jobrun.Node Resolved.
---@param problems jobrun.Problems
---@return jobrun.Hooks
function load_code.hooks(node, problems)
  local hooks = {}
  if not node or tree.is_absent(node) then
    return hooks
  elseif type(node.value) == "string" then
    return hooks_of_module(node, problems)
  elseif not node.keys then
    problems:add_at(node, "hooks", "expected a table of functions or a module's name, found " .. tree.describe(node))
  end
  for _, name in ipairs(node.keys or {}) do
    local hook = node.fields[name]
    if not IS_HOOK[name] then
      problems:add_at(
        hook,
        "hooks." .. name,
        ("no such hook (there are %s)%s"):format(text.series(HOOKS), spelling.hint(name, HOOKS))
      )
    elseif type(hook.value) == "function" then
      hooks[name] = hook.value
    elseif not tree.is_absent(hook) then
      problems:add_at(hook, "hooks." .. name, "expected a function, found " .. tree.describe(hook))
    end
  end
  return hooks
end

return load_code
