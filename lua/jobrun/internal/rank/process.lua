-- What every kind of rank does first, in its new process.
local environment = require "jobrun.internal.rank.environment"
local layout = require "jobrun.internal.plan.layout"
local lazy = require "jobrun.internal.base.lazy"
local rank_command = require "jobrun.internal.plan.rank_command"
local terminal = require "jobrun.internal.rank.terminal"

local binding = lazy "jobrun.internal.rank.binding"

local process = {}

---All that an agent's ranks are started with.
---@class jobrun.RankLaunch
---@field run jobrun.Run
---@field start jobrun.Start
---@field assignment jobrun.Assignment
---@field wiring jobrun.Wiring
---@field args string[]
---@field socket? string Where its agent answers a program.
---@field probe_socket? string Where it looks into a Python.
---@field preloader? jobrun.Preloader
---@field share? jobrun.Share If other runs go beside this one, as is the next.
---@field share_variables? table<string, any>
---@field edits table<integer, jobrun.HookAnswer> By rank: those of the job hook `before_command`.

---@param launched jobrun.RankLaunch
---@param rank integer
---@param defaults? table<string, any> Further variables, which `launch.env` may replace.
---@return string[]? command
---@return table<string, any> variables False unsets one.
function process.describe(launched, rank, defaults)
  local run, assignment = launched.run, launched.assignment
  local command, variables = rank_command.for_rank(run.description, run, rank, layout.local_rank(assignment, rank))
  return command, environment.of(launched, rank, defaults or {}, variables)
end

---A program is taken to use the GPU of its local rank.
---@param launched jobrun.RankLaunch
---@param rank integer
---@return string? name As in CUDA_VISIBLE_DEVICES. Nil if it is shown none.
function process.gpu_name(launched, rank)
  local chosen, names = select(2, process.describe(launched, rank)).CUDA_VISIBLE_DEVICES, {}
  local local_rank = layout.local_rank(launched.assignment, rank)
  if chosen == nil then
    chosen = os.getenv("CUDA_VISIBLE_DEVICES")
  end
  for name in tostring(chosen or local_rank):gmatch("[^,%s]+") do
    table.insert(names, name)
  end
  return names[1] and names[local_rank % #names + 1]
end

---Sets its variables, and binds it to its cores.
---@param launched jobrun.RankLaunch
---@param rank integer
---@param defaults? table<string, any> As for `describe`.
---@return string[]? command
function process.set_up(launched, rank, defaults)
  local run, assignment = launched.run, launched.assignment
  local command, variables = process.describe(launched, rank, defaults)
  terminal.turn_off_pagers()
  if run.launch.bind ~= "none" then
    binding(run, rank - assignment.first, assignment.count, function(index)
      return process.gpu_name(launched, assignment.first + index)
    end)
  end
  environment.export(variables)
  return command
end

return process
