-- Runs sbatch.
local system = require "jobrun.internal.c.system"
local text = require "jobrun.internal.base.text"

local sbatch_command = {}

-- As the shell reports it.
sbatch_command.NOT_FOUND = 127

local OF_AN_ALLOCATION = { "^SLURM_", "^SLURMD_", "^SRUN_CPUS_PER_TASK$", "^PMIX?_", "^OMPI_COMM_", "^MPI_LOCAL" }
local OF_A_RANK = { "RANK", "WORLD_SIZE", "LOCAL_RANK", "LOCAL_WORLD_SIZE", "GROUP_RANK", "GROUP_WORLD_SIZE" }
-- These say how to reach Slurm, or are the user's.
local KEPT = { SLURM_CONF = true, SLURM_CONF_SERVER = true, SLURM_JWT = true, SLURM_CLUSTERS = true }
KEPT.SLURM_MPI_TYPE, KEPT.SLURM_TIME_FORMAT = true, true

---A job would inherit the binding, the memory and the step of the one that it is submitted from.
local function leave_allocation()
  for name in pairs(os.getenv("SLURM_JOB_ID") and system.environment() or {}) do
    for _, pattern in ipairs(OF_AN_ALLOCATION) do
      if name:find(pattern) and not KEPT[name] then
        system.setenv(name, nil)
      end
    end
  end
  for _, name in ipairs(OF_A_RANK) do
    system.setenv(name, nil)
  end
end

---Some sites print a banner before it.
---@param printed string
---@return string? id
local function id_in(printed)
  local id
  for line in printed:gmatch("[^\r\n]+") do
    id = line:match("^%s*(%d+)%s*$")
      or line:match("^(%d+);[%w_.-]+%s*$")
      or line:match("^Submitted batch job (%d+)")
      or id
  end
  return id
end

---@class jobrun.SbatchAnswer
---@field printed string
---@field status integer With --wait, the job's.
---@field id? string

---@param script string A path.
---@param after? string The id of a job that must end first.
---@return jobrun.SbatchAnswer
function sbatch_command.run(script, after)
  leave_allocation()
  local dependency = after and ("--dependency=afterany:%s "):format(after) or ""
  local pipe = io.popen("sbatch --parsable " .. dependency .. text.shell_word(script))
  if not pipe then
    return { printed = "", status = sbatch_command.NOT_FOUND }
  end
  local printed = pipe:read("a") or ""
  local _, how, code = pipe:close()
  return { printed = printed, status = how == "signal" and 128 + code or code or 1, id = id_in(printed) }
end

return sbatch_command
