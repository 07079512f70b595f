-- What an elastic job's plan needs beyond a fixed one's.
local keypath = require "jobrun.internal.data.keypath"
local tree = require "jobrun.internal.data.tree"

local elastic = {}

---@param description jobrun.Node
---@return boolean
local function is_elastic(description)
  return type((keypath.get(description, "launch.nodes") or {}).value) == "string"
end

---Where no `max_restarts` is given, lost nodes have no limit. So its default must not be stored as if it were given.
---@param description jobrun.Node Resolved.
---@return jobrun.Node description
---@return boolean? outlasts_losses
function elastic.settle_restarts(description)
  local limit = keypath.get(description, "launch.max_restarts")
  if not is_elastic(description) or limit and tree.layer(limit) > 0 then
    return description
  end
  local settled = tree.copy(description)
  settled.fields.launch = tree.without(description.fields.launch, { max_restarts = true })
  return settled, true
end

---Templates follow the size, but what `configure` has made of them can't.
---@param run jobrun.Run
---@param problems jobrun.Problems
function elastic.check_world_size(run, problems)
  if run.told_world_size and run.hooks.configure and is_elastic(run.tree) then
    local message = "the size of an elastic job changes, and configure, which runs once, may have used "
      .. "${run:world_size}; use ctx.world_size in a rank's hook, or give one number of nodes"
    problems:add_at(run.tree.fields.launch.fields.nodes, "launch.nodes", message)
  end
end

return elastic
