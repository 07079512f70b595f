-- Which CPUs lie together, and near which devices.
local process = require "jobrun.internal.c.process"

local topology = {}

local PATIENCE_SECONDS = 120

---Each list has the CPUs of each thing of its kind, neighbours next to each other.
---@class jobrun.Topology
---@field core integer[][]
---@field cache integer[][] Of level 3.
---@field node integer[][] NUMA's.
---@field socket integer[][]
---@field pci table<string, integer[]> By address, in lower case.

---@param lines string As `process.topology` gives them.
---@return jobrun.Topology
local function parse(lines)
  local parsed = { core = {}, cache = {}, node = {}, socket = {}, pci = {} }
  for kind, name, ranges in lines:gmatch("(%a+) (%S*) (%S*)\n") do
    local cpus = {}
    for first, last in ranges:gmatch("(%d+)%-?(%d*)") do
      for cpu = tonumber(first), tonumber(last) or tonumber(first) do
        table.insert(cpus, cpu)
      end
    end
    parsed[kind][name ~= "" and name or #parsed[kind] + 1] = cpus
  end
  return parsed
end

---@type {[1]: jobrun.Topology?, [2]: string?}?
local known

---Once, in a child: hwloc's plug-ins may load a GPU's libraries. Ranks inherit the answer.
---@return jobrun.Topology? topology
---@return string? problem
function topology.read()
  if not known then
    local is_sound, result = process.in_child(function()
      local lines, problem = process.topology()
      return lines or error(problem, 0)
    end, PATIENCE_SECONDS)
    known = is_sound and { parse(result) } or { nil, result }
  end
  return known[1], known[2]
end

return topology
