-- Work on files that all ranks must agree on: a user error on one rank is raised on all, so none goes on alone.
local user_error = require "jobrun.internal.base.user_error"

local together = {}

-- The first rank to fail is the one that is blamed.
local HEAD_START_SECONDS = 0.5

---@param ctx jobrun.Context
---@param rank integer
---@param problem string
local function raise(ctx, rank, problem)
  if rank == ctx.rank then
    error(problem, 0)
  end
  ctx:sleep(HEAD_START_SECONDS)
  error(("on rank %d: %s"):format(rank, problem), 0)
end

---Collective.
---@param ctx jobrun.Context
---@param work fun(): any It gives plain data.
---@return any[] results Rank r's is item r + 1.
function together.on_each(ctx, work)
  local result, problem = user_error.catch(work)
  local results = ctx.comm:allgather_value { result = result, problem = problem }
  if problem then
    raise(ctx, ctx.rank, problem)
  end
  for index = 1, #results do
    if results[index].problem then
      raise(ctx, index - 1, results[index].problem)
    end
    results[index] = results[index].result or false
  end
  return results
end

---Collective.
---@param ctx jobrun.Context
---@param work fun(): any It runs on rank 0, and gives plain data.
---@return any result
function together.on_main(ctx, work)
  local outcome = {}
  if ctx.is_main then
    outcome.result, outcome.problem = user_error.catch(work)
  end
  outcome = ctx.comm:broadcast_value(outcome)
  if outcome.problem then
    raise(ctx, 0, outcome.problem)
  end
  return outcome.result
end

return together
