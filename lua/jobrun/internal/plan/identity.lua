-- This process's place in the job: alone, one of several nodes, or attached to another launcher.
local lazy = require "jobrun.internal.base.lazy"
local node_count = require "jobrun.internal.config.node_count"
local ssh_node = require "jobrun.internal.platform.ssh_node"
local supervisor = require "jobrun.internal.c.supervisor"
local system = require "jobrun.internal.c.system"
local text = require "jobrun.internal.base.text"

local attach = lazy "jobrun.internal.platform.attach"
local gpu_count = lazy "jobrun.internal.platform.gpu_count"
local launchers = lazy "jobrun.launchers"
local process = lazy "jobrun.internal.c.process"
local user_error = lazy "jobrun.internal.base.user_error"

local identity = {}

---@class jobrun.NodeIdentity
---@field launcher string
---@field index integer Among the job's supervisors, from 0; -1 if the leader is to choose it.
---@field never_leads? boolean
---@field size integer How many supervisors there are; in an elastic job, how many run ranks at most.
---@field least? integer How many must. Only an elastic job has this.
---@field started? integer How many of its supervisors were started together, if that is known.
---@field ranks integer How many this one starts, if all may start several.
---@field world_size? integer Where its hosts have slots, and the size is fixed.
---@field is_one_rank boolean Its launcher has a process for each rank.
---@field attachment? jobrun.Attachment
---@field master? {host: string, port: integer?} From a launcher of nodes, to which the job is not attached.
---@field variables? string Those that have made it one of several.
---@field has_agent_store? boolean
---@field mpi_module? string

---@alias jobrun.SettingProblem fun(key: string, message: string, is_warning?: boolean)

---@type {[1]: jobrun.Attachment?}?
local detected

---@param parent? integer
---@return jobrun.Attachment?
function identity.attachment(parent)
  if ssh_node.place then
    return nil
  elseif not detected then
    local site, candidates = os.getenv("JOBRUN_SITE") or "", {}
    if site ~= "" then
      local ok, problem = pcall(dofile, site)
      if not ok then
        user_error.raise("JOBRUN_SITE: %s", problem)
      end
    end
    for _, launcher in ipairs(launchers) do
      local is_set = (os.getenv(launcher.rank) or "") ~= "" or (os.getenv(launcher.size or "") or "") ~= ""
      if is_set and (not launcher.is_active or launcher.is_active(parent or process.parent())) then
        table.insert(candidates, launcher)
      end
    end
    local found
    if #candidates > 0 then
      found = attach.read(candidates, parent or process.parent())
    end
    detected = { found }
  end
  return detected[1]
end

---@param launch table
---@return boolean
local function wants_cpu(launch)
  return launch.device == "cpu"
    or launch.device == "auto" and launch.ranks_per_node == "cpu" and launch.backend ~= "nccl"
end

---@param launch table
---@return integer count
---@return string? problem
local function gpus_for(launch)
  local insists = launch.device == "cuda" or launch.backend == "nccl" or launch.ranks_per_node == "gpu"
  if wants_cpu(launch) and launch.ranks_per_node ~= "gpu" then
    return 0
  end
  if not insists and not gpu_count.is_worthwhile() then
    return 0
  end
  local visible, problem = gpu_count.visible()
  if problem or visible > 0 or not insists then
    return visible, problem
  end
  local chosen = os.getenv("CUDA_VISIBLE_DEVICES")
  local with = chosen and " with CUDA_VISIBLE_DEVICES=" .. text.quote(chosen) or ""
  return 0, ("no GPU is visible%s; use --device cpu and a number of ranks"):format(with)
end

---@param launch table
---@param report jobrun.SettingProblem
---@return integer
local function ranks_wanted(launch, report)
  local wanted = launch.ranks_per_node
  if wanted == "cpu" then
    return math.min(system.cores(), supervisor.max_ranks)
  elseif math.type(wanted) then
    return wanted
  end
  local count, problem = gpus_for(launch)
  if problem and wanted == "gpu" then
    report("ranks_per_node", problem)
  end
  return math.max(count, 1)
end

---@param found jobrun.Attachment
---@param launch table
---@return boolean
local function stands_for_a_node(found, launch)
  if found.runs_nodes then
    return found.nodes == found.size or not found.nodes and found.local_size == 1 or found.size == 1
  end
  -- As Kubernetes' operators set RANK and WORLD_SIZE for each pod.
  return not found.is_parent and found.size == node_count.of(launch.nodes)
end

---As when it is started once on each node.
---@param launch table
---@param typed table<string, boolean>
---@param report jobrun.SettingProblem
---@return jobrun.NodeIdentity
local function by_settings(launch, typed, report)
  local index, most, least = launch.node_rank, node_count.of(launch.nodes)
  if least and index == 0 and not typed.node_rank then
    index = -1
  elseif index >= most and not least then
    report("node_rank", ("expected less than launch.nodes, which is %d"):format(most))
  end
  local ranks = ranks_wanted(launch, report)
  return { launcher = "jobrun", index = index, size = most, least = least, ranks = ranks, is_one_rank = false }
end

---Its variables stand in for the settings that are not given.
---@param found jobrun.Attachment
---@param launch table
---@param typed table<string, boolean>
---@param report jobrun.SettingProblem
---@return jobrun.NodeIdentity
local function by_launcher_of_nodes(found, launch, typed, report)
  local given = setmetatable({}, { __index = launch })
  if launch.nodes == 1 and not typed.nodes and found.size then
    given.nodes = found.least and ("%d:%d"):format(found.least, found.size) or found.size
  elseif launch.nodes == 1 then
    return by_settings(launch, typed, report)
  end
  if launch.ranks_per_node == "auto" and not typed.ranks_per_node then
    given.ranks_per_node = found.ranks
  end
  local is_numbered = typed.node_rank or launch.node_rank ~= 0
  if not is_numbered then
    given.node_rank = found.rank or -1
  end
  local own = by_settings(given, { node_rank = true }, report)
  own.launcher, own.master, own.variables = found.name, found.master, not is_numbered and found.variables or nil
  return own
end

---@param place jobrun.SshPlace
---@param launch table
---@param report jobrun.SettingProblem
---@return jobrun.NodeIdentity
local function by_hosts(place, launch, report)
  local own = { launcher = "jobrun", index = place.index, size = #place.slots, is_one_rank = false }
  local slots, most, least = place.slots[place.index + 1], node_count.of(launch.nodes)
  own.ranks = slots > 0 and slots or ranks_wanted(launch, report)
  if least then
    own.started, own.size, own.least = own.size, most, least
    return own
  end
  local total = 0
  for _, count in ipairs(place.slots) do
    total = total + (count > 0 and count or math.type(launch.ranks_per_node) and launch.ranks_per_node or math.huge)
  end
  own.world_size = math.tointeger(total)
  return own
end

---@param own jobrun.NodeIdentity Under a launcher. It is changed.
---@param launch table
---@param report jobrun.SettingProblem
local function apply_range(own, launch, report)
  local most, least = node_count.of(launch.nodes)
  if least and own.is_one_rank then
    report("nodes", "the launcher has started each rank, so the job's size is fixed; start one task on each node", true)
  elseif least then
    own.started, own.size, own.least = own.size, most, least
  end
end

---@param launch table
---@param typed table<string, boolean> The settings that are from the command line.
---@param parent? integer
---@param report jobrun.SettingProblem
---@return jobrun.NodeIdentity
function identity.find(launch, typed, parent, report)
  if ssh_node.place then
    return by_hosts(ssh_node.place, launch, report)
  end
  local found
  if launch.attach ~= "never" then
    found = identity.attachment(parent)
  end
  -- A lone task is one of nodes that are started apart, unless it is all that a scheduler has given an elastic job.
  local is_one_of_several = launch.nodes ~= 1
    and (select(2, node_count.of(launch.nodes)) ~= 1 or launch.rendezvous or os.getenv("MASTER_ADDR"))
  if found and found.is_node then
    return by_launcher_of_nodes(found, launch, typed, report)
  elseif not found or (found.size == 1 and is_one_of_several) then
    return by_settings(launch, typed, report)
  end
  local is_one_rank, wanted = not stands_for_a_node(found, launch), launch.ranks_per_node
  if is_one_rank and math.type(wanted) and wanted > 1 and wanted ~= (found.local_size or found.size) then
    local message = "the job asks for %d ranks on a node, and the launcher has already started them (%s%s)"
    report(
      "ranks_per_node",
      message:format(wanted, found.variables, found.local_size and (", %d on this node"):format(found.local_size) or ""),
      true
    )
  end
  local own = {
    launcher = found.name,
    index = found.rank,
    size = found.size,
    ranks = is_one_rank and 1 or ranks_wanted(launch, report),
    is_one_rank = is_one_rank,
    attachment = found,
    variables = found.variables,
    has_agent_store = found.has_agent_store,
  }
  apply_range(own, launch, report)
  return own
end

---@param launch table
---@param own jobrun.NodeIdentity
---@param report jobrun.SettingProblem
---@return "cpu"|"cuda"
function identity.device(launch, own, report)
  local insists = launch.device == "cuda" or launch.backend == "nccl"
  if launch.backend == "nccl" and launch.device == "cpu" then
    report("backend", "NCCL needs GPUs, and the device is cpu; use builtin")
  elseif wants_cpu(launch) then
    return "cpu"
  end
  local count, problem = gpus_for(launch)
  local may_share = launch.backend == "builtin" or launch.backend == "gloo" or (launch.env or {}).NCCL_HOSTID
  if problem and launch.ranks_per_node ~= "gpu" then
    report(
      launch.backend == "nccl" and "backend" or "device",
      insists and problem or "running on the CPU: " .. problem,
      not insists
    )
  elseif count > 0 and own.ranks > count and not may_share then
    local message = "%d ranks need as many GPUs, and %s visible; start fewer, or use --device cpu"
    report("ranks_per_node", message:format(own.ranks, count == 1 and "1 is" or count .. " are"))
  end
  return count > 0 and "cuda" or "cpu"
end

return identity
