-- jobrun show: prints a description, and starts nothing.
local arguments = require "jobrun.cli.arguments"
local plain = require "jobrun.data.plain"
local refusal = require "jobrun.base.refusal"
local tree = require "jobrun.data.tree"

---@param request jobrun.Request
---@param node jobrun.Node
---@return string
local function formatted(request, node)
  if request.json then
    return require("jobrun.data.json_writer").encode(plain.from_node(node), "  ") .. "\n"
  end
  return require("jobrun.data.yaml_writer").encode(node)
end

---@param request jobrun.Request
---@return string
local function raw(request)
  if #request.overrides > 0 or #request.sweeps > 0 or request.explain then
    refusal.raise("--raw prints the file as it is, so it takes no override, launch flag or --explain")
  end
  require("jobrun.job.modules").search_in((require("jobrun.base.fs").split(request.config)))
  local root = require("jobrun.data.file").read({ name = request.config, layer = 1 }, function() end)
  local hooks = root.fields and root.fields.hooks
  for _, hook in pairs(hooks and hooks.fields or {}) do
    if type(hook.value) == "function" then
      return formatted(request, tree.without(root, { hooks = true }))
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
  local job = require("jobrun.job.description").read(request)
  local runs = require("jobrun.job.plan").runs(job)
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
    local settings = is_sweep
      and require("jobrun.base.text").excerpt(require("jobrun.job.sweep").describe(run.combination), 1000)
    pieces[index] = (is_sweep and ("--- # run %d of %d: %s\n"):format(index, #runs, settings) or "")
      .. (
        request.explain and require("jobrun.cli.explain").key(job, run, request.explain) or formatted(request, run.tree)
      )
  end
  return table.concat(pieces)
end

---@param words string[]
---@return integer status
return function(words)
  local request = arguments.parse("show", words)
  return arguments.answer_help(request) or require("jobrun.cli.output")(function()
    return text_of(request)
  end)
end
