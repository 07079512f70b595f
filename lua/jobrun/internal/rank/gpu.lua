-- A rank takes its GPU, and the ranks join through NCCL.
local cuda = require "jobrun.internal.c.cuda"
local gpu_index = require "jobrun.internal.rank.gpu_index"
local libraries = require "jobrun.internal.platform.gpu_libraries"
local system = require "jobrun.internal.c.system"

-- For collectives that may never end. The rest is for the closing hooks to save in.
local PART_OF_GRACE_TO_WAIT = 0.25

---@generic T
---@param result T?
---@param detail? string
---@return T result
local function must(result, detail)
  if not result then
    error(detail, 0)
  end
  return result
end

---@param all {gpu: string, host: string, version: string, path: string}[] By rank.
local function check_alike(all)
  local owners = {}
  for index, facts in ipairs(all) do
    if facts.version ~= all[1].version then
      local message =
        "the ranks have different NCCLs: rank 0 has %s (%s), and rank %d on %s has %s (%s); set JOBRUN_NCCL to one version"
      error(message:format(all[1].version, all[1].path, index - 1, facts.host, facts.version, facts.path), 0)
    elseif owners[facts.gpu] then
      local message =
        "ranks %d and %d share one GPU on %s, which NCCL refuses, also for MIG slices; start one rank per GPU, or use --backend builtin"
      error(message:format(owners[facts.gpu], index - 1, facts.host), 0)
    end
    owners[facts.gpu] = index - 1
  end
end

---@param comm jobrun.Comm
---@param gpu jobrun.Gpu
local function join_nccl(comm, gpu)
  local nccl = must(libraries.load "nccl")
  -- NCCL tells hosts apart by NCCL_HOSTID where that is set, and GPUs by their PCI address.
  local place = (os.getenv("NCCL_HOSTID") or system.host()) .. " " .. gpu.bus
  check_alike(comm:allgather_value { gpu = place, host = system.host(), version = nccl.version, path = nccl.path })
  if comm.rank == 0 and os.getenv("NCCL_COMM_ID") then
    io.stderr:write "jobrun: warning: NCCL_COMM_ID fixes NCCL's address, so jobs and restarts may meet; unset it\n"
  end
  local id
  if comm.rank == 0 then
    id = must(cuda.make_id())
  end
  must(cuda.join(comm, comm:broadcast_value(id)))
  comm:barrier()
end

---@param comm jobrun.Comm
---@param ctx jobrun.Context
---@param run jobrun.Run
---@return string device
return function(comm, ctx, run)
  local launch = run.launch
  local gpus = must(libraries.devices())
  local index = gpu_index(ctx.local_rank, #gpus, ctx.backend == "nccl")
  libraries.prepare(gpus[index + 1], run.python)
  local device = must(cuda.start(index, launch.grace * PART_OF_GRACE_TO_WAIT))
  if ctx.backend == "nccl" and (comm.size > 1 or launch.backend == "nccl") then
    join_nccl(comm, gpus[index + 1])
  end
  return device
end
