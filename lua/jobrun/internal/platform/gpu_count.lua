-- Counts the GPUs in a child that is thrown away: a process that has started CUDA can't fork ranks.
local lazy = require "jobrun.internal.base.lazy"
local system = require "jobrun.internal.c.system"

local gpu_libraries = lazy "jobrun.internal.platform.gpu_libraries"
local process = lazy "jobrun.internal.c.process"

local gpu_count = {}

local PATIENCE_SECONDS = 120

---Without a device file or a driver of the user's own there is none, which saves the child.
---@return boolean
function gpu_count.is_worthwhile()
  for folder in (os.getenv("LD_LIBRARY_PATH") or ""):gmatch("[^:]+") do
    if system.kind(folder .. "/libcuda.so.1") then
      return true
    end
  end
  return (system.kind("/dev/nvidiactl") or system.kind("/dev/dxg") or system.kind("/dev/nvgpu")) ~= nil
end

---@alias jobrun.SeenGpu {bus: string, uuid: string} Both as hwloc and NVML write them.

---@type {gpus: jobrun.SeenGpu[], problem: string?, by_name: table<string, jobrun.SeenGpu>}?
local known

---@return string lines
local function list_gpus()
  local gpus, problem = gpu_libraries.devices()
  local lines = {}
  for index, gpu in ipairs(gpus or error(problem, 0)) do
    local uuid = ("%08x-%04x-%04x-%04x-%012x"):format((">I4I2I2I2I6"):unpack(gpu.uuid))
    lines[index] = ("%s GPU-%s\n"):format(gpu.bus:lower(), uuid)
  end
  return table.concat(lines)
end

---@return integer count
---@return string? problem Why none could be counted.
function gpu_count.visible()
  if not known then
    local is_sound, result = process.in_child(list_gpus, PATIENCE_SECONDS)
    known = { gpus = {}, problem = not is_sound and result or nil, by_name = {} }
    for bus, uuid in (is_sound and result or ""):gmatch("(%S+) (%S+)") do
      table.insert(known.gpus, { bus = bus, uuid = uuid })
    end
    for index, name in ipairs(gpu_count.names()) do
      known.by_name[name] = known.gpus[index]
    end
  end
  return #known.gpus, known.problem
end

---Only once they have been counted. A number past the last starts again at the first.
---@param name? string As in CUDA_VISIBLE_DEVICES.
---@return jobrun.SeenGpu?
function gpu_count.named(name)
  if not (known and known.gpus[1]) then
    return nil
  end
  local number = math.tointeger(tonumber(name))
  return known.by_name[name] or number and known.by_name[tostring(number % #known.gpus)]
end

---@return string[] names Of the visible ones, as a child's CUDA_VISIBLE_DEVICES must give them.
function gpu_count.names()
  local count, chosen, names = 0, os.getenv("CUDA_VISIBLE_DEVICES"), {}
  if gpu_count.is_worthwhile() then
    count = gpu_count.visible()
  end
  for name in (chosen or ""):gmatch("[^,%s]+") do
    table.insert(names, name)
  end
  if chosen then
    -- CUDA stops at the first that it doesn't know.
    return table.move(names, 1, math.min(count, #names), 1, {})
  end
  for index = 1, count do
    names[index] = tostring(index - 1)
  end
  return names
end

return gpu_count
