-- Runs the `finish` hook. It is a job of one rank, so that it can be stopped, times out, and leaves nothing behind.
local leaders = require "jobrun.internal.supervisor.leader"
local plain = require "jobrun.internal.data.plain"
local work = require "jobrun.internal.agent.work"

---@param run jobrun.Run
---@param status jobrun.Status
---@param job_leader jobrun.Leader
---@return jobrun.Result
local function call_hook(run, status, job_leader)
  -- What the hook prints is in no log.
  local share = job_leader.share and setmetatable({ is_shown = true }, { __index = job_leader.share })
  local leader <close> = leaders.alone(job_leader.children, share)
  local launch = setmetatable({ max_restarts = 0 }, { __index = run.launch })
  local function prepare()
    return { nonce = "" }
  end
  local function work_for(start)
    return work.of_hook(launch, start, function()
      run.hooks.finish(plain.from_node(run.tree), status)
    end)
  end
  local policy = { launch = launch, ranks = 1, has_collectives = false, may_restart = false, hooks = {} }
  local result = leader:run(policy, prepare, work_for).result
  if leader:stop_signal() then
    job_leader:feed { kind = "stop", origin = 0, signal = leader:stop_signal() }
  end
  return result
end

---In a task. An error in the hook fails a run that had succeeded. If the hook is cut short, the ranks' result stands.
---@param run jobrun.Run
---@param status jobrun.Status
---@param result jobrun.Result The ranks'.
---@param leader jobrun.Leader The job's.
---@return jobrun.Result
return function(run, status, result, leader)
  local own = call_hook(run, status, leader)
  if own.state == "succeeded" then
    return result
  elseif own.state == "stopped" or own.cause.kind == "timeout" then
    table.insert(result.lines, 1, "warning: the finish hook was cut short: " .. own.cause.message)
    return result
  end
  local message = "the finish hook failed: " .. own.cause.message
  table.insert(result.lines, 1, message)
  if result.state ~= "succeeded" then
    return result
  end
  return { state = "failed", code = own.code, cause = { kind = "hook", message = message }, lines = result.lines }
end
