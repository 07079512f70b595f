-- What carries a rank's collectives.
local lazy = require "jobrun.internal.base.lazy"

local world = lazy "jobrun.internal.rank.comm"
local gpu = lazy "jobrun.internal.rank.gpu"

local backend = {}

---@param start jobrun.Start
---@param launch table
---@return "nccl"|"mpi"|"builtin" name
function backend.name(start, launch)
  local is_builtin = launch.backend == "builtin" or launch.backend == "gloo"
  return start.device == "cuda" and not is_builtin and "nccl" or start.uses_mpi and "mpi" or "builtin"
end

---Returns once every rank has joined, and has its device.
---@param attempt jobrun.Attempt
---@param ctx jobrun.Context
function backend.join(attempt, ctx)
  local place = attempt.place
  local transport = attempt.uses_mpi and attempt.job.seat.mpi_module
    or place.domain_size < place.world_size and attempt.wiring.listeners[ctx.rank - place.first + 1]
  local comm, problem = world.join(transport or nil)
  if comm and attempt.device == "cuda" then
    ctx.device = gpu(comm, ctx, attempt.job.launch)
  end
  ctx.comm = comm or error(problem, 0)
end

return backend
