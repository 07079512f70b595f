-- Loads and checks the code that a description names: its network and its hooks.
local file = require "jobrun.internal.data.file"
local fs = require "jobrun.internal.base.fs"
local lazy = require "jobrun.internal.base.lazy"
local modules = require "jobrun.internal.config.modules"
local text = require "jobrun.internal.base.text"
local tree = require "jobrun.internal.data.tree"
local user_error = require "jobrun.internal.base.user_error"

local lua_reader = lazy "jobrun.internal.data.lua_reader"
local native_network = lazy "jobrun.internal.config.native_network"
local spelling = lazy "jobrun.internal.base.spelling"
local template_hooks = lazy "jobrun.internal.config.template_hooks"

local load_code = {}

local HOOKS = { "configure", "setup", "run", "on_error", "teardown", "finish" }

load_code.JOB_HOOKS = { "prepare", "before_command", "on_output", "on_metrics", "on_failure" }

---@class jobrun.HookFailure
---@field kind jobrun.CauseKind
---@field rank? integer
---@field host string
---@field code integer
---@field message string

---@class jobrun.HookCommand
---@field rank integer
---@field local_rank integer
---@field command string[]
---@field env table<string, string>

---@class jobrun.JobHooks
---@field prepare? fun(job: jobrun.HookJob)
---@field before_command? fun(job: jobrun.HookJob, process: jobrun.HookCommand)
---@field on_output? fun(job: jobrun.HookJob, line: string)
---@field on_metrics? fun(job: jobrun.HookJob, metrics: table<string, any>)
---@field on_failure? fun(job: jobrun.HookJob, failure: jobrun.HookFailure): "restart"|"fail"|nil

---@class jobrun.Hooks
---@field job? jobrun.JobHooks
---@field templates? table<string, fun(...: any): any>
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
---@param other_forms? string
---@return string
local function explain_missing(name, known, other_forms)
  local _, tried = modules.find(name)
  local stem = name:match("[^.]*$")
  local prefixed = modules.find(name:sub(1, -#stem - 1) .. "lib" .. stem, true)
  local hint
  if prefixed and prefixed:find("%.so$") then
    hint = ('; rename %s to %s.so, in CMake with the property PREFIX ""'):format(prefixed, stem)
  elseif text.has_curly_quotes(name) then
    hint = "; " .. text.CURLY_QUOTES
  elseif name:find("%.lua$") then
    hint = "; name the module without .lua"
  else
    hint = spelling.hint(stem, known)
  end
  return ("no module %s: it is not built in, and there is no %s%s%s"):format(
    text.quote(name),
    text.excerpt(text.series(tried, "or"), 600),
    other_forms or "",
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
    local known, stem = modules.networks(), text.excerpt((name:gsub("%.", "/")))
    local other_forms = (", nor %s.py, %s/__init__.py or %s.so"):format(stem, stem, stem)
    return {
      name = name,
      is_missing = true,
      problem = ("%s (networks: %s)"):format(explain_missing(name, known, other_forms), text.series(known)),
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

---@param names string[]
---@return table<string, true>
local function set_of(names)
  local set = {}
  for _, name in ipairs(names) do
    set[name] = true
  end
  return set
end

---@param module table
---@param names string[]
---@param label string The table's, for messages.
---@param node jobrun.Node
---@param complain function A method of `problems`, for a hook that is no function.
---@param problems jobrun.Problems
---@return table<string, any> hooks
local function functions_in(module, names, label, node, complain, problems)
  local hooks, is_hook = {}, set_of(names)
  for _, name in ipairs(names) do
    if type(module[name]) == "function" then
      hooks[name] = module[name]
    elseif module[name] then
      complain(
        problems,
        node,
        "hooks",
        ("%s.%s: expected a function, found a %s"):format(label, name, type(module[name]))
      )
    end
  end
  -- A module may hold helpers too, so only a near miss is suspect.
  for key in pairs(module) do
    local meant = type(key) == "string" and not is_hook[key] and spelling.nearest(key, names)
    if meant and not hooks[meant] then
      problems:warn_at(node, "hooks", ("%s.%s is no hook; did you mean '%s'?"):format(label, key, meant))
    end
  end
  return hooks
end

---@param node jobrun.Node
---@param problems jobrun.Problems
---@param dialect? string
---@return jobrun.Hooks
local function hooks_of_module(node, problems, dialect)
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
  local hooks = functions_in(module, HOOKS, name, node, problems.add_at, problems)
  -- A module may have had data of that name before there were job hooks, so there nothing is an error.
  if type(module.job) == "table" then
    local job = functions_in(module.job, load_code.JOB_HOOKS, name .. ".job", node, problems.warn_at, problems)
    hooks.job = next(job) and job
  end
  if type(module.templates) == "table" then
    hooks.templates = template_hooks.of_module(module.templates, node, problems, dialect)
  end
  return hooks
end

---@param node jobrun.Node A map.
---@param key string Its own.
---@param names string[]
---@param problems jobrun.Problems
---@return table<string, any> hooks
local function hooks_of_map(node, key, names, problems)
  local hooks, is_hook = {}, set_of(names)
  for _, name in ipairs(node.keys) do
    local hook = node.fields[name]
    if not is_hook[name] then
      local hint = spelling.hint(name, names)
      if key == "hooks" and set_of(load_code.JOB_HOOKS)[name] then
        hint = "; it belongs in hooks.job"
      end
      problems:add_at(hook, key .. "." .. name, ("no such hook (there are %s)%s"):format(text.series(names), hint))
    elseif type(hook.value) == "function" then
      hooks[name] = hook.value
    elseif not tree.is_absent(hook) then
      problems:add_at(hook, key .. "." .. name, "expected a function, found " .. tree.describe(hook))
    end
  end
  return hooks
end

---@param node? jobrun.Node Resolved.
---@param problems jobrun.Problems
---@param dialect? string
---@return jobrun.Hooks
function load_code.hooks(node, problems, dialect)
  if not node or tree.is_absent(node) then
    return {}
  elseif type(node.value) == "string" then
    return hooks_of_module(node, problems, dialect)
  elseif not node.keys then
    problems:add_at(node, "hooks", "expected a table of functions or a module's name, found " .. tree.describe(node))
    return {}
  end
  local hooks, job =
    hooks_of_map(tree.without(node, { job = true, templates = true }), "hooks", HOOKS, problems), node.fields.job
  if node.fields.templates then
    hooks.templates = template_hooks.of_map(node.fields.templates, problems, dialect)
  end
  if job and job.keys then
    local job_hooks = hooks_of_map(job, "hooks.job", load_code.JOB_HOOKS, problems)
    hooks.job = next(job_hooks) and job_hooks
  elseif not tree.is_absent(job) then
    problems:add_at(job, "hooks.job", "expected a table of functions, found " .. tree.describe(job))
  end
  return hooks
end

---For `exec --hooks`.
---@param path string A Lua file that returns the table `hooks.job`.
---@return jobrun.Node hooks
function load_code.hooks_file(path)
  modules.search_in((fs.split(path)))
  local source = { name = path, layer = 1 }
  local job = lua_reader.read(file.read_text(path), source, lua_reader.is_top_level)
  local hooks = tree.map(job)
  tree.put(hooks, "job", job)
  return hooks
end

return load_code
