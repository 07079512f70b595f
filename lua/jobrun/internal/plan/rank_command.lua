-- Each rank's command and variables. They are code, so every node takes them from its own files, and
-- only the values in their templates from the leader.
local keypath = require "jobrun.internal.data.keypath"
local plain = require "jobrun.internal.data.plain"
local tree = require "jobrun.internal.data.tree"

local words = {}

---@param job jobrun.Description
---@param run jobrun.Run
---@param rank integer
---@param local_rank integer
---@return string[]? command
---@return jobrun.Node? variables
function words.for_rank(job, run, rank, local_rank)
  ---@type jobrun.Node?, jobrun.Node?
  local command, variables = run.tree.fields.command, run.tree.fields.launch.fields.env
  if select(4, tree.measure(run.tree)) then
    local input = { facts = run.facts, job_options = run.variant.declarations.by_name }
    input.rank = { global = rank, ["local"] = local_rank }
    local resolver = job:resolver(run.tree, job.own_declarations, input)
    command, variables = resolver:get("command") or nil, resolver:get("launch.env") or nil
  end
  return command and plain.from_node(command), variables
end

---@param run jobrun.Run
---@return jobrun.Node `launch.env`, with the templates that the files gave it.
local function own_variables(run)
  local resolved = run.tree.fields.launch.fields.env or tree.map(run.tree)
  local written, variables = keypath.get(run.variant.root, "launch.env"), tree.copy(resolved)
  for name, node in pairs(resolved.fields or {}) do
    local template = written and written.fields and written.fields[name]
    variables.fields[name] = template and tree.layer(node) ~= math.maxinteger and template or node
  end
  return variables
end

---A follower's run, with the leader's description.
---@param run jobrun.Run
---@param theirs jobrun.Node
---@param facts {dir: string, world_size: integer}
---@return jobrun.Run? run
---@return string? problem
function words.adopt(run, theirs, facts)
  local function value(root, key)
    return (keypath.get(root, key) or {}).value
  end
  local differs = value(theirs, "network") ~= value(run.tree, "network") and "network"
    or value(theirs, "hooks") ~= value(run.tree, "hooks") and "hooks"
    or tree.is_absent(theirs.fields.command) == run.runs_programs and "command"
  if differs then
    return nil, ("its `%s` differs from node 0's; start every node with the same job"):format(differs)
  end
  local editor = keypath.editor(theirs)
  if run.runs_programs then
    editor:set({ "command" }, run.written_command)
  end
  editor:set({ "launch", "env" }, own_variables(run))
  local adopted = setmetatable({ facts = {} }, { __index = run })
  for name, fact in pairs(facts) do
    adopted.facts[name] = function()
      return fact
    end
  end
  local job = run.description
  local input = { facts = adopted.facts, job_options = run.variant.declarations.by_name }
  local resolver = job:resolver(editor.root, job.own_declarations, input)
  adopted.tree = resolver:resolve(resolver.root) or job.problems:raise_any() or theirs
  adopted.launch, adopted.shown = plain.from_node(adopted.tree.fields.launch), theirs
  adopted.launch.interface, adopted.launch.bind = run.launch.interface, run.launch.bind
  return adopted
end

return words
