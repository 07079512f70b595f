-- The variables that each rank gets: torchrun's, jobrun's, and the job's own.
local system = require "jobrun.internal.c.system"
local tree = require "jobrun.internal.data.tree"

local environment = {}

---@param variables table<string, any> False unsets one.
local function export(variables)
  for name, value in pairs(variables) do
    system.setenv(name, value and tostring(value) or nil)
  end
end

---@param dir string
---@param rank integer
---@return string path Where PyTorch's `@record` writes an error.
function environment.error_file(dir, rank)
  return ("%s/rank%d.error.json"):format(dir, rank)
end

---@param attempt jobrun.Attempt
---@param rank integer
local function export_for_programs(attempt, rank)
  local defaults = {
    OMP_NUM_THREADS = attempt.place.local_size > 1 and 1 or nil,
    TORCH_NCCL_ASYNC_ERROR_HANDLING = 1,
    -- Gloo would go by the host's name, which often resolves to an address that no peer reaches.
    GLOO_SOCKET_IFNAME = attempt.place.nodes > 1 and attempt.wiring.interface or nil,
    PYTHONFAULTHANDLER = attempt.job.launch.stall_timeout and 1,
  }
  for name, value in pairs(defaults) do
    defaults[name] = os.getenv(name) or value
  end
  export(defaults)
  export { TORCHELASTIC_ERROR_FILE = environment.error_file(attempt.dir, rank) }
end

---@param attempt jobrun.Attempt
---@param rank integer
---@param local_rank integer
---@param own? jobrun.Node `launch.env`
function environment.export(attempt, rank, local_rank, own)
  local run, place = attempt.job, attempt.place
  export {
    RANK = rank,
    LOCAL_RANK = local_rank,
    ROLE_RANK = rank,
    WORLD_SIZE = place.world_size,
    LOCAL_WORLD_SIZE = place.local_size,
    ROLE_WORLD_SIZE = place.world_size,
    NPROC_PER_NODE = place.local_size,
    GROUP_RANK = place.node,
    GROUP_WORLD_SIZE = place.nodes,
    ROLE_NAME = "default",
    TORCHELASTIC_RESTART_COUNT = attempt.number,
    TORCHELASTIC_MAX_RESTARTS = run.launch.max_restarts,
    TORCHELASTIC_RUN_ID = run.launch.id,
    JOBRUN_DIR = attempt.dir,
    JOBRUN_SEED = run.tree.fields.seed.value,
    JOBRUN_RESUMED = attempt.resumed and 1 or 0,
    JOBRUN_CONFIG = run.runs_programs and attempt.dir .. "/config.json",
    -- A rank that prints its variables would put it in a log.
    JOBRUN_TOKEN = false,
  }
  -- torchrun's own store serves one attempt: it would keep that one's keys.
  if not (run.seat.has_agent_store and attempt.number == 0 and attempt.run == 1) then
    export {
      MASTER_ADDR = attempt.wiring.leader_address,
      MASTER_PORT = attempt.port,
      TORCHELASTIC_USE_AGENT_STORE = false,
    }
  end
  if run.runs_programs then
    export_for_programs(attempt, rank)
  end
  if run.launch.interface then
    export {
      GLOO_SOCKET_IFNAME = run.launch.interface,
      NCCL_SOCKET_IFNAME = os.getenv("NCCL_SOCKET_IFNAME") or ("=" .. run.launch.interface),
    }
  end
  for name, node in pairs(own and own.fields or {}) do
    system.setenv(name, not tree.is_absent(node) and node.value or nil)
  end
end

return environment
