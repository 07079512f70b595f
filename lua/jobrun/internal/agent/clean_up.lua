-- Once an attempt's ranks are gone: ends what they started, completes their logs, and gives their handles back.
local lazy = require "jobrun.internal.base.lazy"
local log = require "jobrun.internal.base.log"
local loop = require "jobrun.internal.loop"
local orphans = require "jobrun.internal.agent.orphans"
local supervisor = require "jobrun.internal.c.supervisor"
local system = require "jobrun.internal.c.system"

local helpers = lazy "jobrun.internal.agent.helpers"
local process = lazy "jobrun.internal.c.process"

local clean_up = {}

---From SIGKILL until a process is left to itself.
clean_up.SECONDS_TO_DIE = 3

local SIGNALS = supervisor.signals
-- torch_shm_manager waits 2 s for a new client before it begins.
local SECONDS_FOR_HELPERS = 5
local SHORTEST_PAUSE = 0.0002
local SECONDS_TO_WARN, SECONDS_BETWEEN_LOOKS = 2, 0.1
-- Even in a hurry, a disk that works gets the last lines.
local LEAST_SECONDS_FOR_LOGS = 1

---A process that SIGKILL has not ended.
---@class jobrun.Survivor
---@field pid integer
---@field rank? integer

---A helper begins when all the processes that it served are gone. They are killed one by one, since it may be in their
---process group.
---@param find_orphans fun(): integer[]
---@param began number
---@param on_done fun()
local function let_helpers_finish(find_orphans, began, on_done)
  local pids, waited = find_orphans(), system.clock() - began
  if not pids[1] or waited > SECONDS_FOR_HELPERS then
    return on_done()
  end
  for _, pid in ipairs(pids) do
    process.signal(pid, helpers.is_helper(pid) and SIGNALS.CONT or SIGNALS.KILL)
  end
  loop.after(SHORTEST_PAUSE + waited / 16, function()
    let_helpers_finish(find_orphans, began, on_done)
  end)
end

---Each round's orphans become this process's children, for the next.
---@param surviving_ranks table<integer, integer> By pid. They have had their time.
---@param find_orphans fun(): integer[]
---@param began number
---@param on_done fun(survivors: jobrun.Survivor[])
local function end_descendants(surviving_ranks, find_orphans, began, on_done)
  local survivors, is_worth_waiting = {}, false
  for index, pid in ipairs(find_orphans()) do
    supervisor.kill_child(pid)
    survivors[index] = { pid = pid, rank = surviving_ranks[pid] }
    is_worth_waiting = is_worth_waiting or not surviving_ranks[pid]
  end
  local waited = system.clock() - began
  if not is_worth_waiting or waited > clean_up.SECONDS_TO_DIE then
    return on_done(survivors)
  end
  loop.after(SHORTEST_PAUSE + waited / 16, function()
    end_descendants(surviving_ranks, find_orphans, began, on_done)
  end)
end

---A stalled disk is waited for, unless the job was asked to stop.
---@param attempt jobrun.Attempt
---@param on_done fun(log_errors: table<integer, string>)
local function complete_logs(attempt, on_done)
  local processes, began, has_warned = attempt.processes, system.clock(), false
  local news, timer
  local function look()
    local is_closed, waited = processes:logs_are_closed(), system.clock() - began
    local gives_up = attempt.gives_up_at and system.clock() > attempt.gives_up_at and waited > LEAST_SECONDS_FOR_LOGS
    if timer then
      timer:cancel()
    end
    if is_closed or gives_up then
      news:cancel()
      local errors = processes:log_errors()
      if not is_closed then
        for _, rank in ipairs(attempt.ranks) do
          errors[rank.rank] = errors[rank.rank] or "the disk did not answer"
        end
      end
      return on_done(errors)
    elseif waited > SECONDS_TO_WARN and not has_warned then
      has_warned = true
      log.warn("the ranks have ended, and their logs in %s still wait for the disk", attempt.work.log_dir)
      attempt:pause_for("disk", true)
    end
    timer = loop.after(SECONDS_BETWEEN_LOOKS, look)
  end
  news = loop.subscribe("news", look)
  look()
end

---@param attempt jobrun.Attempt
---@param surviving_ranks table<integer, integer> By pid.
---@param children table<integer, true> By pid: those to leave alone.
---@param on_done fun(survivors: jobrun.Survivor[], log_errors: table<integer, string>)
function clean_up.run(attempt, surviving_ranks, children, on_done)
  attempt.processes:disown()
  local find_orphans = orphans.finder(attempt, children)
  local function end_output(survivors)
    attempt.processes:end_output()
    attempt.control:close(attempt.work.assignment.domain_agents == 1)
    complete_logs(attempt, function(log_errors)
      attempt.processes:close()
      on_done(survivors, log_errors)
    end)
  end
  local function end_all()
    end_descendants(surviving_ranks, find_orphans, system.clock(), end_output)
  end
  local left = find_orphans()
  if left[1] and helpers.any_among(left) then
    return let_helpers_finish(find_orphans, system.clock(), end_all)
  end
  end_all()
end

return clean_up
