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

---@type {[1]: integer, [2]: string?}?
local known

---@return integer count
---@return string? problem Why none could be counted.
function gpu_count.visible()
  if not known then
    local is_sound, result = process.in_child(function()
      local gpus, problem = gpu_libraries.devices()
      if not gpus then
        error(problem, 0)
      end
      return tostring(#gpus)
    end, PATIENCE_SECONDS)
    known = is_sound and { math.tointeger(tonumber(result)) } or { 0, result }
  end
  return known[1], known[2]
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
