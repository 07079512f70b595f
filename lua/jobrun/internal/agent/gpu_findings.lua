-- After a failure, adds what is wrong with each rank's GPU to how that rank ended.
local errand = require "jobrun.internal.agent.errand"
local lazy = require "jobrun.internal.base.lazy"
local loop = require "jobrun.internal.loop"
local process = require "jobrun.internal.rank.process"

local gpu_health = lazy "jobrun.internal.platform.gpu_health"

local SECONDS_TO_ANSWER = 5

---@param launched jobrun.RankLaunch
---@param infos jobrun.ExitInfo[]
---@return string lines "RANK TEXT" for each whose GPU has a fault.
local function look(launched, infos)
  local all, lines = gpu_health.read() or {}, {}
  for _, info in ipairs(infos) do
    local name = process.gpu_name(launched, info.rank)
    local index = name and gpu_health.find(all, name)
    local faults = index and gpu_health.faults(all[index]) or {}
    lines[#lines + 1] = faults[1]
      and ("%d GPU, number %d, %s\n"):format(info.rank, index - 1, table.concat(faults, "; it "))
  end
  return table.concat(lines)
end

---Not in a task. The attempt's processes are gone, so those that hold a GPU are others'.
---@param launched jobrun.RankLaunch
---@param infos jobrun.ExitInfo[] They are added to.
---@param children table<integer, true> As in jobrun.AgentSetup.
---@param on_done fun()
return function(launched, infos, children, on_done)
  local timer
  local function finish(lines)
    if not timer then
      return
    end
    timer:cancel()
    timer = nil
    for _, info in ipairs(infos) do
      info.gpu_fault = ("\n" .. lines):match(("\n%d ([^\n]*)"):format(info.rank))
    end
    on_done()
  end
  timer = loop.after(SECONDS_TO_ANSWER, function()
    local lines = {}
    for index, info in ipairs(infos) do
      lines[index] = ("%d GPU can't be asked: NVML gave no answer in %d s\n"):format(info.rank, SECONDS_TO_ANSWER)
    end
    finish(table.concat(lines))
  end)
  errand.start("jobrun:nvml", function()
    return look(launched, infos)
  end, children, finish)
end
