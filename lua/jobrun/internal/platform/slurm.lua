-- What a Slurm step says of itself.
local ancestors = require "jobrun.internal.platform.ancestors"
local fs = require "jobrun.internal.base.fs"
local text = require "jobrun.internal.base.text"
local user_error = require "jobrun.internal.base.user_error"

local slurm = {}

local MOST_HOSTS = 1 << 16
local SHELLS = { sh = true, bash = true, dash = true, zsh = true, ksh = true, csh = true, tcsh = true, fish = true }

---@param hosts string[] Each is extended by every number of the ranges.
---@param ranges string As in "001,003-005".
---@return string[]?
local function with_numbers(hosts, ranges)
  local result = {}
  for _, host in ipairs(hosts) do
    for range in (ranges .. ","):gmatch("([^,]*),") do
      local first, last = range:match("^(%d+)%-(%d+)$")
      if not first then
        first, last = range:match("^%d+$"), range
      end
      if
        not first
        or #last > 15
        or #first > 15
        or tonumber(last) < tonumber(first)
        or #result + last - first >= MOST_HOSTS
      then
        return nil
      end
      for number = tonumber(first), tonumber(last) do
        result[#result + 1] = host .. ("%0" .. #first .. "d"):format(number)
      end
    end
  end
  return result
end

---@param list string As in "a,b[001,003],c".
---@return string[]? hosts Nil if it is malformed.
function slurm.hosts(list)
  local all, at = {}, 1
  repeat
    ---@type string[]?
    local hosts, start = { "" }, at
    while hosts and at <= #list and list:sub(at, at) ~= "," do
      local name, ranges = list:match("^[%w._-]+", at), list:match("^%[([^%]]*)%]", at)
      if name then
        for index = 1, #hosts do
          hosts[index] = hosts[index] .. name
        end
        at = at + #name
      elseif ranges then
        hosts, at = with_numbers(hosts, ranges), at + #ranges + 2
      else
        return nil
      end
    end
    if not hosts or at == start or #all + #hosts > MOST_HOSTS then
      return nil
    end
    table.move(hosts, 1, #hosts, #all + 1, all)
    at = at + 1
  until at > #list + 1
  return all
end

---@param counts string As in "2(x3),1".
---@param node integer
---@return integer?
local function tasks_on(counts, node)
  for tasks, repeats in counts:gmatch("(%d+)%(?x?(%d*)") do
    node = node - (tonumber(repeats) or 1)
    if node < 0 then
      return math.tointeger(tonumber(tasks))
    end
  end
end

---@return string[]? hosts The step's, or else the job's.
local function listed_hosts()
  for _, variable in ipairs { "SLURM_STEP_NODELIST", "SLURM_JOB_NODELIST", "SLURM_NODELIST" } do
    local list = os.getenv(variable)
    if list then
      local hosts = slurm.hosts(list)
      if not hosts then
        user_error.raise("%s=%s is no list of hosts", variable, text.quote(list))
      end
      return hosts
    end
  end
  return nil
end

---In `srun -n 4 --pty bash` only the first task's shell lives, so the others will never come.
---@param parent integer
---@return boolean
function slurm.is_in_interactive_shell(parent)
  for _, pid in ipairs(ancestors.sharing("SLURM_STEP_ID", parent)) do
    local program, rest = (fs.read(("/proc/%s/cmdline"):format(pid)) or ""):match("^([^\0]*)(.*)\0$")
    local has_script = (rest or ""):find("\0[^-]") or (rest or ""):find("\0%-%a*c")
    if SHELLS[(program or ""):match("[%w]*$")] and not has_script then
      return true
    end
  end
  return false
end

---A heterogeneous step lists its hosts by name, and numbers them by component.
---@param hosts string[]
---@param name? string
---@return integer? place From 0.
local function place_among(hosts, name)
  for index, host in ipairs(hosts) do
    if host == name then
      return index - 1
    end
  end
  return nil
end

---@param hosts string[]
---@return string host That of the step's first task.
local function first_host(hosts)
  for group = 0, (tonumber(os.getenv("SLURM_HET_SIZE")) or 0) - 1 do
    for _, host in ipairs(slurm.hosts(os.getenv("SLURM_JOB_NODELIST_HET_GROUP_" .. group) or "") or {}) do
      if place_among(hosts, host) then
        return host
      end
    end
  end
  return hosts[1]
end

---@param found jobrun.Attachment
function slurm.describe(found)
  local get = os.getenv
  local hosts = listed_hosts()
  -- The job's figures, which a step inherits, may be larger than its own.
  found.size = math.tointeger(tonumber(get "SLURM_STEP_NUM_TASKS")) or found.size
  found.nodes = math.tointeger(tonumber(get "SLURM_STEP_NUM_NODES")) or found.nodes
  if hosts and not found.nodes then
    found.nodes = #hosts
  end
  found.node, found.hosts = get "SLURM_NODEID", hosts
  local place = place_among(hosts or {}, get "SLURMD_NODENAME") or math.tointeger(tonumber(found.node))
  found.local_size = tasks_on(get "SLURM_STEP_TASKS_PER_NODE" or "", place or 0)
  found.job = ("slurm %s.%s"):format(get "SLURM_JOB_ID" or get "SLURM_JOBID", get "SLURM_STEP_ID" or get "SLURM_STEPID")
  found.master = hosts and { host = first_host(hosts) }
  if get "PMIX_RANK" then
    found.mpi = "openmpi"
  elseif get "PMI_FD" then
    found.mpi = "mpich"
  end
  found.runs_nodes = true
end

return slurm
