-- The launchers that jobrun attaches to. A site adds its own to this list, from the Lua file in
-- JOBRUN_SITE or from a config. Where they nest, the innermost counts; failing that, the first here.
local lazy = require "jobrun.internal.base.lazy"
local system = require "jobrun.internal.c.system"

local kubernetes = lazy "jobrun.internal.platform.kubernetes"
local net = lazy "jobrun.internal.c.net"
local pals = lazy "jobrun.internal.platform.pals"
local slurm = lazy "jobrun.internal.platform.slurm"

---What a launcher says of this process, beyond its numbers.
---@class jobrun.Attachment
---@field name string For `ctx.launcher`.
---@field rank integer
---@field size integer
---@field local_rank? integer
---@field local_size? integer
---@field nodes? integer
---@field node? string Equal for the processes of one node; default: the host's name.
---@field job? string Equal for the processes of one job on one node, and for no others.
---@field master? {host: string, port: integer?} Without a port, one is derived from `job`.
---@field store? "torch"|"pmi"|"pmix" Through which rank 0 can pass on its address.
---@field mpi? "openmpi"|"mpich" The kind of MPI that it can start.
---@field runs_nodes? boolean One task on each node may stand for several ranks.
---@field hosts? string[]
---@field variables? string Its own, for messages.
---@field has_agent_store? boolean
---@field is_parent? boolean The job has no life after it.
---@field is_node? boolean As its launcher's. Then `rank` and `size` may be absent, and the next two may be there.
---@field least? integer Where the size is MIN:MAX.
---@field ranks? integer|string In place of `launch.ranks_per_node`'s default.

---Each number is the name of the variable that holds it.
---@class jobrun.Launcher
---@field name string
---@field rank string
---@field size? string
---@field local_rank? string
---@field local_size? string
---@field nodes? string
---@field is_node? boolean It starts a process on each node, and its variables stand in for the flags of such a start.
---@field yields? boolean Other launchers set its variables too, so it counts last.
---@field is_active? fun(parent: integer): boolean Given that `rank` or `size` is set.
---@field describe? fun(found: jobrun.Attachment, parent: integer) Adds the rest.

---@param name string
---@return string?
local function get(name)
  return os.getenv(name) ~= "" and os.getenv(name) or nil
end

---@param host? string
---@return {host: string, port: integer}? master That host, unless the user's variables name another.
local function master_or(host)
  host = get "MASTER_ADDR" or host
  return host and { host = host, port = math.tointeger(tonumber(get "MASTER_PORT")) or 29500 }
end

-- Slurm numbers a batch script and an interactive shell as steps from here up.
local FIRST_SPECIAL_STEP = 0xfffffff0

---@type jobrun.Launcher[]
return {
  {
    name = "kubeflow",
    rank = "PET_NODE_RANK",
    size = "PET_NNODES",
    is_node = true,
    is_active = function()
      local has_place = get "PET_NODE_RANK" and (get "PET_MASTER_ADDR" or get "MASTER_ADDR") or get "PET_RDZV_ENDPOINT"
      return has_place ~= nil and get "PET_NNODES" ~= nil and not get "LOCAL_RANK"
    end,
    describe = function(found)
      kubernetes.describe_kubeflow(found)
    end,
  },
  {
    name = "env",
    rank = "RANK",
    size = "WORLD_SIZE",
    local_rank = "LOCAL_RANK",
    local_size = "LOCAL_WORLD_SIZE",
    nodes = "GROUP_WORLD_SIZE",
    describe = function(found, parent)
      local port = get "MASTER_PORT"
      found.node = get "GROUP_RANK" or get "NODE_RANK"
      found.job = port and ("%s %s"):format(port, get "TORCHELASTIC_RESTART_COUNT") or "parent " .. parent
      found.has_agent_store = get "TORCHELASTIC_USE_AGENT_STORE" == "True"
      found.store = found.has_agent_store and "torch" or nil
      found.is_parent = get "TORCHELASTIC_RUN_ID" ~= nil
    end,
  },
  {
    name = "openmpi",
    rank = "OMPI_COMM_WORLD_RANK",
    size = "OMPI_COMM_WORLD_SIZE",
    local_rank = "OMPI_COMM_WORLD_LOCAL_RANK",
    local_size = "OMPI_COMM_WORLD_LOCAL_SIZE",
    describe = function(found, parent)
      -- Each node's daemon has its own address, and two jobs' daemons never share one.
      local daemon = get "PMIX_SERVER_URI2" or get "PMIX_SERVER_URI21" or get "PMIX_SERVER_URI4"
      found.job = get "PMIX_NAMESPACE" and ("%s %s"):format(get "PMIX_NAMESPACE", daemon) or "parent " .. parent
      found.node = daemon and ("%s %s"):format(system.host(), daemon)
      found.store, found.mpi = daemon and "pmix", "openmpi"
      found.runs_nodes, found.is_parent = true, daemon ~= nil
    end,
  },
  {
    name = "pals",
    rank = "PALS_RANKID",
    size = "PMI_SIZE",
    local_rank = "PALS_LOCAL_RANKID",
    local_size = "PALS_LOCAL_SIZE",
    yields = true,
    is_active = function()
      return get "PALS_RANKID" ~= nil
    end,
    describe = function(found, parent)
      pals.describe(found, parent)
    end,
  },
  {
    name = "pmi",
    rank = "PMI_RANK",
    size = "PMI_SIZE",
    local_rank = "MPI_LOCALRANKID",
    local_size = "MPI_LOCALNRANKS",
    yields = true,
    is_active = function()
      -- `srun --mpi=pmi2` sets these too, and says more in its own.
      return get "MPI_LOCALRANKID" ~= nil or not get "SLURM_STEP_ID"
    end,
    describe = function(found, parent)
      local fd = math.tointeger(tonumber(get "PMI_FD"))
      if not fd and get "PMI_LOCAL_RANK" then
        return pals.describe(found, parent)
      end
      local proxy = fd and net.ends(fd).peer_pid
      found.job = "proxy " .. (proxy or parent)
      found.node = proxy and ("%s %d"):format(system.host(), proxy)
      found.store, found.mpi = proxy and "pmi", "mpich"
      found.runs_nodes, found.is_parent = true, proxy ~= nil
    end,
  },
  {
    name = "slurm",
    rank = "SLURM_PROCID",
    size = "SLURM_NTASKS",
    local_rank = "SLURM_LOCALID",
    nodes = "SLURM_NNODES",
    is_active = function(parent)
      local step = tonumber(get "SLURM_STEP_ID" or get "SLURM_STEPID") or math.huge
      return step < FIRST_SPECIAL_STEP and not (get "SLURM_PTY_PORT" and slurm.is_in_interactive_shell(parent))
    end,
    describe = function(found)
      slurm.describe(found)
    end,
  },
  {
    name = "skypilot",
    rank = "SKYPILOT_NODE_RANK",
    size = "SKYPILOT_NUM_NODES",
    is_node = true,
    yields = true,
    is_active = function()
      return get "SKYPILOT_NUM_NODES" ~= "1"
    end,
    describe = function(found)
      found.master = master_or((get "SKYPILOT_NODE_IPS" or ""):match("%S+"))
    end,
  },
  {
    name = "kubernetes",
    rank = "JOB_COMPLETION_INDEX",
    is_node = true,
    yields = true,
    describe = function(found)
      found.master = master_or(kubernetes.first_pod(found.rank))
    end,
  },
}
