-- The variables that each rank gets: torchrun's, jobrun's, and the job's own.
local system = require "jobrun.native.system"
local tree = require "jobrun.data.tree"

local environment = {}

---@class jobrun.Attempt
---@field run jobrun.Run
---@field dir string
---@field args string[]
---@field number integer From 0.
---@field port? integer A free one, for programs that meet over TCP.

---@param attempt jobrun.Attempt
---@param rank integer
function environment.export(attempt, rank)
  local run = attempt.run
  local command, own = run.for_rank(rank)
  for name, value in pairs {
    RANK = rank,
    LOCAL_RANK = rank,
    ROLE_RANK = rank,
    WORLD_SIZE = run.ranks,
    LOCAL_WORLD_SIZE = run.ranks,
    ROLE_WORLD_SIZE = run.ranks,
    NPROC_PER_NODE = run.ranks,
    GROUP_RANK = 0,
    GROUP_WORLD_SIZE = 1,
    ROLE_NAME = "default",
    MASTER_ADDR = "127.0.0.1",
    MASTER_PORT = attempt.port or false,
    TORCHELASTIC_RESTART_COUNT = attempt.number,
    TORCHELASTIC_MAX_RESTARTS = run.launch.max_restarts,
    TORCHELASTIC_RUN_ID = run.launch.id,
    JOBRUN_DIR = attempt.dir,
    JOBRUN_SEED = run.tree.fields.seed.value,
    JOBRUN_RESUMED = attempt.number > 0 and 1 or 0,
    JOBRUN_CONFIG = command and attempt.dir .. "/config.json" or false,
  } do
    system.setenv(name, value and tostring(value) or nil)
  end
  for name, node in pairs(own and own.fields or {}) do
    system.setenv(name, not tree.is_absent(node) and node.value or nil)
  end
end

return environment
