-- What carries a rank's collectives.
local lazy = require "jobrun.internal.base.lazy"

local gpu = lazy "jobrun.internal.rank.gpu"
local gpu_count = lazy "jobrun.internal.platform.gpu_count"
local gpu_index = lazy "jobrun.internal.rank.gpu_index"
local world = lazy "jobrun.internal.rank.comm"

local backend = {}

---@param device "cpu"|"cuda"
---@param uses_mpi boolean
---@param launch table
---@return "nccl"|"mpi"|"builtin" name
function backend.name(device, uses_mpi, launch)
  if device == "cuda" and launch.backend ~= "builtin" and launch.backend ~= "gloo" then
    return "nccl"
  end
  return uses_mpi and "mpi" or "builtin"
end

---@param launched jobrun.RankLaunch
---@param rank integer
---@return string|integer|nil transport MPI's module, or a socket that listens; none within one shared-memory domain.
local function transport_of(launched, rank)
  local assignment = launched.assignment
  if launched.start.uses_mpi then
    return launched.run.identity.mpi_module
  elseif assignment.domain_size < assignment.world_size then
    return launched.wiring.rank_listeners[rank - assignment.first + 1]
  end
end

---Returns once every rank has joined, and has its device.
---@param launched jobrun.RankLaunch
---@param ctx jobrun.Context
---@return jobrun.Comm
function backend.join(launched, ctx)
  local comm, problem = world.join(transport_of(launched, ctx.rank))
  if not comm then
    error(problem, 0)
  elseif launched.start.device == "cuda" and launched.run.traits.is_python_job then
    -- The supervisor has counted them.
    local uses_nccl = backend.name("cuda", false, launched.run.launch) == "nccl"
    ctx.device = "cuda:" .. gpu_index(ctx.local_rank, gpu_count.visible(), uses_nccl)
  elseif launched.start.device == "cuda" then
    ctx.device = gpu(comm, ctx, launched.run)
  end
  return comm
end

return backend
