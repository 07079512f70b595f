-- Tells the coordinator how an attempt's ranks have ended, once what they left behind is gone.
local clean_up = require "jobrun.internal.agent.clean_up"
local exit_info = require "jobrun.internal.agent.exit_info"
local lazy = require "jobrun.internal.base.lazy"
local loop = require "jobrun.internal.loop"
local supervisor = require "jobrun.internal.c.supervisor"
local system = require "jobrun.internal.c.system"

local gpu_count = lazy "jobrun.internal.platform.gpu_count"
local gpu_findings = lazy "jobrun.internal.agent.gpu_findings"

local SIGNALS = supervisor.signals

---@param attempt jobrun.Attempt
---@return boolean
local function may_have_gpu_fault(attempt)
  local has_failed, launched = false, attempt.work.launched
  for _, info in ipairs(attempt.exit_infos) do
    has_failed = has_failed or info.code ~= 0
  end
  return has_failed
    and not loop.stop_signal()
    and launched ~= nil
    and launched.run.may_use_gpus
    and gpu_count.is_worthwhile()
end

---@param attempt jobrun.Attempt
---@param children table<integer, true> By pid: the agent's own.
---@param problem? string Why its ranks could not be started.
return function(attempt, children, problem)
  local infos, survivors = attempt.exit_infos, {}
  for _, rank in ipairs(attempt.ranks) do
    if not rank.exit and not problem then
      -- Its children can't be found once it has been left.
      attempt.processes:signal(rank.rank, SIGNALS.KILL, true)
      rank.exit, rank.exited_at = { code = 128 + SIGNALS.KILL, signal = SIGNALS.KILL }, system.clock()
      survivors[rank.pid] = rank.rank
    end
    if not problem then
      table.insert(infos, exit_info.of(attempt, rank))
    end
  end
  local began = system.clock()
  local function report(left, log_errors)
    for _, info in ipairs(infos) do
      info.age = info.age + system.clock() - began
    end
    local ran_out = attempt.grace_ran_out
    attempt.send {
      kind = "done",
      ranks = infos,
      problem = problem,
      grace_ran_out = ran_out,
      survivors = left,
      log_errors = log_errors,
    }
  end
  clean_up.run(attempt, survivors, children, function(left, log_errors)
    if not may_have_gpu_fault(attempt) then
      return report(left, log_errors)
    end
    gpu_findings(attempt.work.launched, infos, children, function()
      report(left, log_errors)
    end)
  end)
end
