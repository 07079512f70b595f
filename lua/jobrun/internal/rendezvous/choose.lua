-- Chooses the way in which the supervisors of a job find each other.
local address = require "jobrun.internal.platform.address"
local identity = require "jobrun.internal.plan.identity"
local lazy = require "jobrun.internal.base.lazy"
local process = require "jobrun.internal.c.process"
local ssh_node = require "jobrun.internal.platform.ssh_node"
local text = require "jobrun.internal.base.text"
local user_error = require "jobrun.internal.base.user_error"

local by_file = lazy "jobrun.internal.rendezvous.file"
local by_socket = lazy "jobrun.internal.rendezvous.socket"
local shared_library = lazy "jobrun.internal.platform.shared_library"
local by_ssh = lazy "jobrun.internal.rendezvous.ssh"
local by_store = lazy "jobrun.internal.rendezvous.store"
local by_tcp = lazy "jobrun.internal.rendezvous.tcp"

---@param insists boolean
---@return jobrun.Way?
local function from_variables(insists)
  local host, port = os.getenv("MASTER_ADDR"), os.getenv("MASTER_PORT")
  local number = port and math.tointeger(tonumber(port:match("^%d+$")))
  if host and host ~= "" and number and number > 0 and number <= 65535 then
    return by_tcp(host:match("^%[(.*)%]$") or host, number)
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
---@return jobrun.Way?
local function from_azure(id)
  local node = os.getenv("AZ_BATCH_MASTER_NODE") or os.getenv("AZ_BATCHAI_MPI_MASTER_NODE")
  if not node then
    return nil
  end
  local host = address.split(node)
  if not host then
    return user_error.raise("Azure's master node %s is no host", text.quote(node))
  end
  return by_tcp(host, nil, ("azure %s %s"):format(os.getenv("AZ_BATCH_JOB_ID"), id))
end

---@param given string
---@return jobrun.Way
local function from_setting(given)
  if given == "env://" then
    return assert(from_variables(true))
  elseif given:find("^file://") then
    return by_file(given:sub(#"file://" + 1))
  end
  local host, port = address.split(given:sub(#"tcp://" + 1))
  return by_tcp(assert(host), port)
end

---@param launch table
---@return any never
local function refuse_without_address(launch)
  if os.getenv("SLURM_JOB_ID") and not identity.attachment() then
    user_error.raise(
      "the job has %s nodes, but this is Slurm's batch script (SLURM_NNODES=%s, and no step), which runs on one; start jobrun with srun, or use `jobrun submit`",
      launch.nodes,
      os.getenv("SLURM_NNODES") or os.getenv("SLURM_JOB_NUM_NODES")
    )
  end
  if launch.slurm and not identity.attachment() then
    user_error.raise(
      "the job has several nodes, and is written for Slurm; queue it with `jobrun submit`, or give --rendezvous"
    )
  end
  user_error.raise(
    "the job has several nodes, and no place where they meet; give --rendezvous tcp://HOST:PORT or file:///PATH, or --hosts, or set MASTER_ADDR and MASTER_PORT"
  )
end

---Only where there is another way, since the look costs a process.
---@param found jobrun.Attachment
---@return boolean
local function is_store_out_of_reach(found)
  local has_other_way = found.master
    or os.getenv("MASTER_ADDR")
    or os.getenv("AZ_BATCH_MASTER_NODE")
    or os.getenv("AZ_BATCHAI_MPI_MASTER_NODE")
  return found.store == "pmix" and has_other_way ~= nil and not shared_library.loads "libpmix.so.2"
end

---@param found jobrun.Attachment
---@param launch table
---@return jobrun.Way
local function under_launcher(found, launch)
  local job = ("%d %s %s"):format(process.user(), found.name, found.job)
  -- Under torchrun, its own store listens where the variables point.
  local is_taken = found.has_agent_store and launch.rendezvous == "env://"
  if found.local_size == found.size or found.nodes == 1 then
    return by_socket(job)
  elseif launch.rendezvous and not is_taken then
    return from_setting(launch.rendezvous)
  elseif found.store and not is_store_out_of_reach(found) then
    return by_store(found.store, launch.join_timeout)
  elseif found.master then
    return by_tcp(found.master.host, found.master.port, found.job, os.getenv("MASTER_ADDR"))
  end
  local way = from_azure(launch.id) or from_variables(false)
  if way then
    return way
  elseif found.local_size or found.nodes then
    return refuse_without_address(launch)
  end
  return by_socket(job)
end

---@param run jobrun.Run
---@return jobrun.Way
return function(run)
  local launch = run.launch
  if run.identity.attachment then
    return under_launcher(run.identity.attachment, launch)
  elseif ssh_node.place then
    return by_ssh(launch)
  elseif launch.rendezvous then
    return from_setting(launch.rendezvous)
  elseif run.identity.master then
    return by_tcp(run.identity.master.host, run.identity.master.port)
  end
  return from_azure(launch.id) or from_variables(false) or refuse_without_address(launch)
end
