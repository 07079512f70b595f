-- hooks.templates: the job's own kinds of template.
local plain = require "jobrun.internal.data.plain"
local template_arguments = require "jobrun.internal.config.template_arguments"
local template_kinds = require "jobrun.internal.config.template_kinds"
local text = require "jobrun.internal.base.text"
local traceback = require "jobrun.internal.data.traceback"
local tree = require "jobrun.internal.data.tree"
local yaml_writer = require "jobrun.internal.data.yaml_writer"

local template_hooks = {}

---@param name string
---@param dialect? string
---@return string?
local function name_problem(name, dialect)
  if name == "eval" and dialect then
    return nil
  elseif template_kinds.by_name[name] or name == "hydra" and dialect then
    return ("${%s:...} is jobrun's own template; choose another name"):format(name)
  elseif not name:find("^[%w_.-]+$") then
    return "a template's name has only letters, digits, _, - and dots"
  end
end

---@param node jobrun.Node The value of `hooks.templates`.
---@param problems jobrun.Problems
---@param dialect? string
---@return table<string, function>
function template_hooks.of_map(node, problems, dialect)
  local hooks = {}
  if not node.keys and not tree.is_absent(node) then
    problems:add_at(node, "hooks.templates", "expected a table of functions, found " .. tree.describe(node))
  end
  for _, name in ipairs(node.keys or {}) do
    local hook, problem = node.fields[name], name_problem(name, dialect)
    if type(hook.value) == "function" and not problem then
      hooks[name] = hook.value
    elseif not tree.is_absent(hook) then
      problem = problem or ("expected a function, found " .. tree.describe(hook))
      problems:add_at(hook, "hooks.templates." .. name, problem)
    end
  end
  return hooks
end

---A module may have had data of that name before there were such hooks, so nothing in it is an error.
---@param templates table
---@param node jobrun.Node It names the module.
---@param problems jobrun.Problems
---@param dialect? string
---@return table<string, function>
function template_hooks.of_module(templates, node, problems, dialect)
  local hooks = {}
  for name, hook in pairs(templates) do
    if type(name) == "string" and type(hook) == "function" then
      local problem = name_problem(name, dialect)
      if problem then
        problems:warn_at(node, "hooks", ("%s.templates.%s is never called: %s"):format(node.value, name, problem))
      else
        hooks[name] = hook
      end
    end
  end
  return hooks
end

---@param expansion jobrun.Expansion
---@param name string
---@param hook function
---@param arguments jobrun.Node A list.
---@return jobrun.Node|false
local function call(expansion, name, hook, arguments)
  local ok, result = xpcall(hook, traceback.handler, table.unpack(plain.from_node(arguments), 1, #arguments.items))
  if not ok then
    return expansion:fail(("hooks.templates.%s failed: %s"):format(name, result))
  end
  local is_sound = true
  local node = plain.to_node(result, {
    source = expansion.node.source,
    line = expansion.node.line,
    report = function(_, problem)
      is_sound = expansion:fail(("the result of hooks.templates.%s: %s"):format(name, problem))
    end,
  })
  return is_sound and node
end

-- Lua passes no more than about a million.
local MOST_ARGUMENTS = 1000

---A hook is asked once for the same arguments, and its answer is recorded for a resume.
---@param expansion jobrun.Expansion
---@param name string
---@param parts jobrun.Parts
---@return jobrun.Node|false
function template_hooks.answer(expansion, name, parts)
  local hook = expansion.resolver.job:template_hooks()[name]
  if not hook and not expansion.node.source.inputs then
    return expansion:fail_as_unknown(name)
  end
  local arguments, values = template_arguments.read(expansion, parts), tree.list(expansion.node)
  if not arguments then
    return false
  elseif arguments.count > MOST_ARGUMENTS then
    return expansion:fail(("${%s:...} has more than %d arguments"):format(text.excerpt(name), MOST_ARGUMENTS))
  end
  for index = 1, arguments.count do
    values.items[index] = arguments:value(index) or nil
    if not values.items[index] then
      return false
    end
  end
  local problem = tree.past_limit(values)
  if problem then
    expansion:give_up(problem)
  end
  local question = ("%s:%s"):format(name, yaml_writer.inline(values))
  return expansion:input(question, function()
    if not hook then
      return expansion:fail_as_unknown(name)
    end
    return expansion.resolver.inputs[question] or call(expansion, name, hook, values)
  end)
end

return template_hooks
