-- What Cray's PALS says of a task. It has no variable for the job's size in every set-up, and none for its hosts.
local fs = require "jobrun.internal.base.fs"
local user_error = require "jobrun.internal.base.user_error"

local pals = {}

---@param name string
---@return integer?
local function number_in(name)
  return math.tointeger(tonumber(os.getenv(name)))
end

---@return string[] hosts Of the PBS job around it.
local function job_hosts()
  local hosts, is_known = {}, {}
  for host in (fs.read(os.getenv("PBS_NODEFILE") or "") or ""):gmatch("%S+") do
    hosts[#hosts + 1], is_known[host] = not is_known[host] and host or nil, true
  end
  return hosts
end

---@param found jobrun.Attachment
---@param parent integer
function pals.describe(found, parent)
  local hosts = job_hosts()
  found.local_rank = found.local_rank or number_in "PMI_LOCAL_RANK"
  found.local_size = found.local_size or number_in "PMI_LOCAL_SIZE"
  found.size = found.size or number_in "PALS_WORLD_SIZE" or number_in "WORLD_SIZE"
  if not found.size and found.local_size and hosts[1] then
    found.size = found.local_size * #hosts
  elseif not found.size then
    user_error.raise "PALS_RANKID is set, and no variable gives the number of ranks; set WORLD_SIZE to mpiexec's -n, or pass --attach never"
  end
  found.job, found.node =
    os.getenv("PALS_APID") or os.getenv("PBS_JOBID") or "parent " .. parent, os.getenv("PALS_NODEID")
  found.runs_nodes = true
  if os.getenv("MASTER_ADDR") then
    found.master = { host = assert(os.getenv("MASTER_ADDR")), port = number_in "MASTER_PORT" }
  else
    found.master, found.store = hosts[1] and { host = hosts[1] }, os.getenv("PMIX_RANK") and "pmix"
  end
end

return pals
