-- Where the supervisors of a job meet.
local address = require "jobrun.internal.platform.address"
local lazy = require "jobrun.internal.base.lazy"
local net = require "jobrun.internal.c.net"
local text = require "jobrun.internal.base.text"
local user_error = require "jobrun.internal.base.user_error"

local identity = lazy "jobrun.internal.plan.identity"
local process = lazy "jobrun.internal.c.process"

local meeting = {}

-- Below the ports that Linux hands out by itself.
local FIRST_DERIVED_PORT, DERIVED_PORTS, PORTS_TRIED = 20000, 12000, 4

---One of `socket`, `host`, `file` and `store` is set.
---@class jobrun.Meeting
---@field socket? string An abstract one, on this machine.
---@field host? string
---@field ports? integer[] The leader takes the first that is free.
---@field file? string
---@field store? string
---@field job string What a follower must agree on, beside `launch.id`.

---@param job string
---@return string
local function digest(job)
  return net.sign("jobrun", job)
end

---@param host string
---@param port? integer
---@param job? string
---@return jobrun.Meeting
local function at_host(host, port, job)
  local ports = { port }
  for index = 1, port and 0 or PORTS_TRIED do
    ports[index] = FIRST_DERIVED_PORT + (">I4"):unpack(digest(job or ""), 4 * index) % DERIVED_PORTS
  end
  return { host = host, ports = ports, job = not port and job or "" }
end

---@param insists boolean
---@return jobrun.Meeting?
local function from_variables(insists)
  local host, port = os.getenv("MASTER_ADDR"), os.getenv("MASTER_PORT")
  local number = port and math.tointeger(tonumber(port:match("^%d+$")))
  if host and host ~= "" and number and number > 0 and number <= 65535 then
    return at_host(host:match("^%[(.*)%]$") or host, number)
  elseif insists or host or port then
    user_error.raise(
      "MASTER_ADDR is %s and MASTER_PORT is %s; set both, to a host and a port",
      host and text.quote(host) or "not set",
      port and text.quote(port) or "not set"
    )
  end
end

---Azure Batch's own port is its agent's, so only the host is taken.
---@param id string
---@return jobrun.Meeting?
local function from_azure(id)
  local node = os.getenv("AZ_BATCH_MASTER_NODE") or os.getenv("AZ_BATCHAI_MPI_MASTER_NODE")
  local host = node and (address.split(node) or user_error.raise("Azure's master node %s is no host", text.quote(node)))
  return host and at_host(host, nil, ("azure %s %s"):format(os.getenv("AZ_BATCH_JOB_ID"), id))
end

---@param launch table
---@return jobrun.Meeting?
local function from_setting(launch)
  local given = launch.rendezvous
  if given == "env://" then
    return from_variables(true)
  elseif given and given:find("^file://") then
    return { file = given:sub(#"file://" + 1), job = "" }
  elseif given then
    local host, port = address.split(given:sub(#"tcp://" + 1))
    return at_host(assert(host), port)
  end
end

---@param launch table
local function refuse_without_address(launch)
  if os.getenv("SLURM_JOB_ID") and not identity.attachment() then
    user_error.raise(
      "the job has %d nodes, but this is Slurm's batch script (SLURM_NNODES=%s, and no step), which runs on one; start jobrun with srun, or use `jobrun submit`",
      launch.nodes,
      os.getenv("SLURM_NNODES") or os.getenv("SLURM_JOB_NUM_NODES")
    )
  end
  user_error.raise(
    "the job has several nodes, and no place where they meet; give --rendezvous tcp://HOST:PORT or file:///PATH, or set MASTER_ADDR and MASTER_PORT"
  )
end

---@param seat jobrun.Seat
---@param launch table
---@return jobrun.Meeting
function meeting.of(seat, launch)
  local found = seat.attachment
  if not found then
    return from_setting(launch)
      or from_azure(launch.id)
      or from_variables(false)
      or refuse_without_address(launch)
      or {}
  end
  local name = ("%d %s %s"):format(process.user(), found.name, found.job)
  local here = { socket = ("@jobrun-job-%016x%016x"):format((">i8i8"):unpack(digest(name))), job = name }
  if found.local_size == found.size or found.nodes == 1 then
    return here
  end
  local is_torchs = found.has_agent_store and launch.rendezvous == "env://"
  local chosen = not is_torchs and from_setting(launch)
    or found.store and { store = found.store, job = "" }
    or found.master and at_host(found.master.host, found.master.port, found.job)
    or from_azure(launch.id)
    or from_variables(false)
  return chosen or (found.local_size or found.nodes) and refuse_without_address(launch) or here
end

---@param place jobrun.Meeting
---@return string
function meeting.describe(place)
  return place.host and "tcp://" .. address.join(place.host, place.ports[1])
    or place.file and "file://" .. place.file
    or place.store and "the launcher's store"
    or "a socket on this machine"
end

return meeting
