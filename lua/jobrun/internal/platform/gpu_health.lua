-- What is wrong with a GPU, as NVML tells it. For a process that is thrown away: NVML may hang on a bad one.
local cuda = require "jobrun.internal.c.cuda"
local fs = require "jobrun.internal.base.fs"
local gpu_count = require "jobrun.internal.platform.gpu_count"
local libraries = require "jobrun.internal.platform.gpu_libraries"
local text = require "jobrun.internal.base.text"

local gpu_health = {}

---@return jobrun.GpuHealth[]? all The machine's, in NVML's order.
---@return string? problem
function gpu_health.read()
  local library, problem = libraries.load "nvml"
  if not library then
    return nil, problem
  end
  return cuda.health()
end

---CUDA's numbers may differ from NVML's, so a UUID goes first where one is known.
---@param all jobrun.GpuHealth[]
---@param name string As in CUDA_VISIBLE_DEVICES.
---@return integer? index In `all`.
function gpu_health.find(all, name)
  local uuid = (gpu_count.named(name) or {}).uuid or name
  for index, health in ipairs(all) do
    if health.uuid:sub(1, #uuid) == uuid and uuid:find("^GPU%-") then
      return index
    end
  end
  local number = math.tointeger(tonumber(name:match("^%d+$")))
  return number and all[1] and number % #all + 1
end

---@param holder {pid: integer, bytes: integer}
---@return string
local function describe_holder(holder)
  local name = fs.read(("/proc/%d/comm"):format(holder.pid))
  local details = { name and text.excerpt(text.trim(name)) or "in another container" }
  details[2] = holder.bytes >= 0 and ("%d MiB"):format(holder.bytes >> 20) or nil
  return ("pid %d (%s)"):format(holder.pid, table.concat(details, ", "))
end

---@param health jobrun.GpuHealth
---@return string[] faults Each goes on from the GPU's name.
function gpu_health.faults(health)
  local faults, holders = {}, {}
  if health.is_lost then
    table.insert(faults, "is lost: it has fallen off the bus, and the machine needs a restart")
  end
  faults[#faults + 1] = health.error and "can't be asked: NVML says " .. text.quote(health.error)
  if health.uncorrected_errors > 0 then
    table.insert(
      faults,
      ("has had %s; have it reset"):format(text.count(health.uncorrected_errors, "uncorrected memory error"))
    )
  end
  if health.failed_remapping or health.awaits_remapping then
    table.insert(
      faults,
      health.failed_remapping and "has bad memory that it could not remap; have it replaced"
        or "has bad memory that only a reset will remap"
    )
  end
  for index, holder in ipairs(health.processes) do
    holders[index] = describe_holder(holder)
  end
  faults[#faults + 1] = holders[1] and "is held by " .. text.series(holders)
  return faults
end

return gpu_health
