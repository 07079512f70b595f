-- What a Slurm step says of itself.
local text = require "jobrun.internal.base.text"
local user_error = require "jobrun.internal.base.user_error"

local slurm = {}

local MOST_HOSTS = 1 << 16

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
  found.local_size = tasks_on(get "SLURM_STEP_TASKS_PER_NODE" or "", math.tointeger(tonumber(found.node)) or 0)
  found.job = ("slurm %s.%s"):format(get "SLURM_JOB_ID" or get "SLURM_JOBID", get "SLURM_STEP_ID" or get "SLURM_STEPID")
  found.master = hosts and { host = hosts[1] }
  if get "PMIX_RANK" then
    found.mpi = "openmpi"
  elseif get "PMI_FD" then
    found.mpi = "mpich"
  end
  found.runs_nodes = true
end

return slurm
