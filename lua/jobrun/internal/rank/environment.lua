-- The variables that each rank gets: torchrun's, jobrun's, and the job's own.
local layout = require "jobrun.internal.plan.layout"
local resolved = require "jobrun.internal.data.resolved"
local system = require "jobrun.internal.c.system"
local tree = require "jobrun.internal.data.tree"

local environment = {}

---@param variables table<string, any> False unsets one.
function environment.export(variables)
  for name, value in pairs(variables) do
    system.setenv(name, value and tostring(value) or nil)
  end
end

---@param launched jobrun.RankLaunch
---@return table<string, any> defaults For a process that may use PyTorch. One that is set already keeps its value.
function environment.for_torch(launched)
  ---@type table<string, any>
  local variables = { TORCH_NCCL_ASYNC_ERROR_HANDLING = 1 }
  if launched.assignment.local_size > 1 then
    variables.OMP_NUM_THREADS = 1
  end
  -- Gloo would go by the host's name, which often resolves to an address that no peer reaches.
  if launched.assignment.nodes > 1 then
    variables.GLOO_SOCKET_IFNAME = launched.wiring.interface
  end
  for name, value in pairs(variables) do
    variables[name] = os.getenv(name) or value
  end
  return variables
end

---@param launched jobrun.RankLaunch
---@param rank integer
---@param further table<string, any> Those of its kind of rank.
---@param own? jobrun.Node `launch.env`
---@return table<string, any> variables Those that the rank doesn't inherit; false unsets one.
function environment.of(launched, rank, further, own)
  local run, start, assignment, all = launched.run, launched.start, launched.assignment, {}
  local function export(variables)
    for name, value in pairs(variables) do
      all[name] = value
    end
  end
  export {
    RANK = rank,
    LOCAL_RANK = layout.local_rank(assignment, rank),
    ROLE_RANK = rank,
    WORLD_SIZE = assignment.world_size,
    LOCAL_WORLD_SIZE = assignment.local_size,
    ROLE_WORLD_SIZE = assignment.world_size,
    NPROC_PER_NODE = assignment.local_size,
    GROUP_RANK = assignment.node,
    GROUP_WORLD_SIZE = assignment.nodes,
    ROLE_NAME = "default",
    TORCHELASTIC_RESTART_COUNT = start.counted_restarts,
    TORCHELASTIC_MAX_RESTARTS = run.launch.max_restarts,
    TORCHELASTIC_RUN_ID = run.launch.id,
    JOBRUN_ATTEMPT = start.restarts,
    JOBRUN_DIR = start.dir,
    JOBRUN_SEED = resolved.master_seed(run.tree),
    JOBRUN_RESUMED = start.resumed and 1 or 0,
    JOBRUN_CONFIG = run.traits.reads_config_json and start.dir .. "/config.json",
    -- A rank that prints its variables would put it in a log.
    JOBRUN_TOKEN = false,
  }
  -- torchrun's own store serves one attempt: it would keep that one's keys.
  if not (run.identity.has_agent_store and start.restarts == 0 and start.run == 1) then
    export {
      MASTER_ADDR = launched.wiring.leader_address,
      MASTER_PORT = start.port,
      TORCHELASTIC_USE_AGENT_STORE = false,
    }
  end
  export(further)
  export(launched.share_variables or {})
  if run.launch.interface then
    export {
      GLOO_SOCKET_IFNAME = run.launch.interface,
      NCCL_SOCKET_IFNAME = os.getenv("NCCL_SOCKET_IFNAME") or ("=" .. run.launch.interface),
    }
  end
  for name, node in pairs(own and own.fields or {}) do
    all[name] = not tree.is_absent(node) and node.value
  end
  return all
end

return environment
