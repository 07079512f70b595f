-- jobrun show: prints a description, and starts nothing.
local arguments = require "jobrun.internal.cli.arguments"
local description = require "jobrun.internal.config.description"
local file = require "jobrun.internal.data.file"
local fs = require "jobrun.internal.base.fs"
local lazy = require "jobrun.internal.base.lazy"
local modules = require "jobrun.internal.config.modules"
local output = require "jobrun.internal.cli.output"
local plan = require "jobrun.internal.plan"
local sweep = require "jobrun.internal.plan.sweep"
local text = require "jobrun.internal.base.text"
local tree = require "jobrun.internal.data.tree"
local user_error = require "jobrun.internal.base.user_error"
local yaml_writer = require "jobrun.internal.data.yaml_writer"

local explain = lazy "jobrun.internal.cli.explain"
local resolved = lazy "jobrun.internal.data.resolved"

---@param request jobrun.Request
---@param node jobrun.Node
---@return string
local function formatted(request, node)
  if request.json then
    return resolved.json(node)
  end
  return yaml_writer.encode(node)
end

---@param request jobrun.Request
---@return string
local function raw(request)
  if #request.overrides > 0 or #request.sweeps > 0 or request.explain then
    user_error.raise("--raw prints the file as it is, so it takes no override, launch flag or --explain")
  end
  modules.search_in((fs.split(request.config)))
  local root = file.read({ name = request.config, layer = 1 }, function() end)
  local hooks = root.fields and root.fields.hooks
  if hooks and hooks.fields then
    for _, hook in pairs(hooks.fields) do
      if type(hook.value) == "function" or hook == hooks.fields.job or hook == hooks.fields.templates then
        return formatted(request, tree.without(root, { hooks = true }))
      end
    end
  end
  return formatted(request, root)
end

---@param request jobrun.Request
---@return string
local function text_of(request)
  if request.raw then
    return raw(request)
  end
  local runs = plan.runs(description.read(request))
  local is_sweep = #runs[1].combination > 0
  if is_sweep and request.json and not request.explain then
    local all = tree.list(runs[1].tree)
    for index, run in ipairs(runs) do
      all.items[index] = run.tree
    end
    return formatted(request, all)
  end
  local pieces = {}
  for index, run in ipairs(runs) do
    if is_sweep then
      local settings = text.excerpt(sweep.describe(run.combination), 1000)
      pieces[#pieces + 1] = ("--- # run %d of %d: %s\n"):format(index, #runs, settings)
    end
    if request.explain then
      pieces[#pieces + 1] = explain.key(run, request.explain)
    else
      pieces[#pieces + 1] = formatted(request, run.tree)
    end
  end
  return table.concat(pieces)
end

---@param words string[]
---@return integer status
return function(words)
  local request = arguments.parse("show", words)
  return arguments.answer_help(request) or output(function()
    return text_of(request)
  end)
end
