-- Each rank's command and variables. They are code, so every node takes them from its own files, and
-- only the values in their templates from the leader.
local keypath = require "jobrun.internal.data.keypath"
local plain = require "jobrun.internal.data.plain"
local read_only = require "jobrun.internal.base.read_only"
local tree = require "jobrun.internal.data.tree"
local user_error = require "jobrun.internal.base.user_error"

local rank_command = {}

---@param job jobrun.Description
---@param run jobrun.Run
---@param rank integer
---@param local_rank integer
---@return string[]? command
---@return jobrun.Node? variables
function rank_command.for_rank(job, run, rank, local_rank)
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
    if template and tree.layer(node) ~= math.maxinteger then
      variables.fields[name] = template
    end
  end
  return variables
end

---@param own jobrun.Node
---@param theirs jobrun.Node
---@return string? key One whose value is code, and differs.
local function other_code(own, theirs)
  local has_command = not tree.is_absent(own.fields.command)
  for _, key in ipairs(has_command and { "hooks" } or { "network", "hooks" }) do
    if (theirs.fields[key] or {}).value ~= (own.fields[key] or {}).value then
      return key
    end
  end
  if tree.is_absent(theirs.fields.command) == has_command then
    return "command"
  end
end

---A follower's run, with the leader's description. What can't be adopted is a user error.
---@param run jobrun.Run
---@param theirs jobrun.Node
---@param facts {dir: string, world_size: integer}
---@return jobrun.Run
function rank_command.adopt(run, theirs, facts)
  local differs = other_code(run.tree, theirs)
  if differs then
    user_error.raise("its `%s` differs from node 0's; start every node with the same job", differs)
  end
  local editor = keypath.editor(theirs)
  if not tree.is_absent(run.tree.fields.command) then
    editor:set({ "command" }, run.written_command)
  end
  editor:set({ "launch", "env" }, own_variables(run))
  local adopted = setmetatable({ facts = {}, shown = theirs }, { __index = run })
  for name, fact in pairs(facts) do
    adopted.facts[name] = function()
      return fact
    end
  end
  local job = run.description
  local input = { facts = adopted.facts, job_options = run.variant.declarations.by_name }
  local resolver = job:resolver(editor.root, job.own_declarations, input)
  local resolved = resolver:resolve(resolver.root)
  if not resolved then
    job.problems:raise_any()
  end
  adopted.tree = resolved or theirs
  local launch = plain.from_node(adopted.tree.fields.launch)
  launch.interface, launch.bind = run.launch.interface, run.launch.bind
  adopted.launch = read_only(launch)
  return read_only(adopted)
end

return rank_command
