-- `launch.bind`, in a rank's new process.
local core_choice = require "jobrun.internal.rank.core_choice"
local gpu_count = require "jobrun.internal.platform.gpu_count"
local own_cpus = require "jobrun.internal.platform.cpus"
local process = require "jobrun.internal.c.process"

local DRAWBACKS = {
  far = "none of the job's cores is near this rank's GPU; ask the scheduler for some that are",
  crowded = "this rank shares a core, as too few of the job's are near its GPU; ask for more, or leave out --bind",
}

---Without hwloc, each CPU is a core, and the machine has no other parts.
---@param cpus integer[]
---@return jobrun.Topology
local function flat_topology(cpus)
  local cores = {}
  for index, cpu in ipairs(cpus) do
    cores[index] = { cpu }
  end
  return { core = cores, cache = {}, node = {}, socket = {}, pci = {} }
end

---@param run jobrun.Run
---@param index integer Among this supervisor's ranks, from 0.
---@param ranks integer
---@param gpu_name_of fun(index: integer): string?
return function(run, index, ranks, gpu_name_of)
  local allowed, buses = own_cpus.in_order(), {}
  for other = 0, run.binds_near_gpus and ranks - 1 or -1 do
    buses[other] = (gpu_count.named(gpu_name_of(other)) or {}).bus
  end
  ---@type string?
  local reason = "they can't be listed"
  if allowed[1] then
    local topology = run.topology or flat_topology(allowed)
    local request = { mode = run.launch.bind, topology = topology, allowed = allowed, ranks = ranks, buses = buses }
    local cpus, drawback = core_choice(request, index)
    reason = select(2, process.bind(table.unpack(cpus)))
    if drawback then
      io.stderr:write("warning: " .. DRAWBACKS[drawback] .. "\n")
    end
  end
  if reason then
    io.stderr:write("warning: this rank is not bound to its cores: " .. reason .. "\n")
  end
end
