-- The job hooks that only the leader runs, as a subscriber to the coordinator: it waits for their pending lines at an
-- attempt's end, and asks `on_failure`. Each gets `launch.grace`.
local log = require "jobrun.internal.base.log"
local loop = require "jobrun.internal.loop"
local user_error = require "jobrun.internal.base.user_error"

-- Also after a stop, and however short the grace.
local LEAST_SECONDS = 1

---@class jobrun.LeaderHooks
---@field leader jobrun.Leader
---@field handle jobrun.JobHooksHandle
---@field revise fun(changes: jobrun.OptChange[]): jobrun.Policy Stores them; it may raise a user error.
---@field is_over? boolean

---@param self jobrun.LeaderHooks
---@param message table
---@param grace? number
---@param on_answer fun(answer: jobrun.HookAnswer)
local function call_within(self, message, grace, on_answer)
  local seconds = math.max(grace or 0, LEAST_SECONDS)
  local timer = loop.after(seconds, function()
    self.handle:give_up(("had not returned after %g s%s"):format(seconds, seconds == grace and " (launch.grace)" or ""))
  end)
  self.handle:call(message, function(answer)
    timer:cancel()
    if not self.is_over then
      on_answer(answer)
    elseif answer.problem then
      log.warn("%s", answer.problem)
    end
  end)
end

---@param self jobrun.LeaderHooks
---@param order {attempt: integer, grace: number?}
local function drain(self, order)
  if self.handle:is_closed() then
    return self.leader:feed { kind = "drained", attempt = order.attempt }
  end
  call_within(self, { kind = "drain" }, order.grace, function(answer)
    local event = { kind = "drained", attempt = order.attempt }
    if answer.was_cut_short then
      event.warning = answer.problem .. "\nthe job hooks have not seen the lines after that one"
    elseif answer.problem then
      self.handle:request("fail", answer.problem)
    end
    self.leader:feed(event)
  end)
end

---@param self jobrun.LeaderHooks
---@param order {result: jobrun.Result, host: string, grace: number}
local function consult(self, order)
  local cause = assert(order.result.cause)
  local failure = { kind = cause.kind, rank = cause.rank, host = cause.host or order.host, message = cause.message }
  failure.code = order.result.code
  local problem = self.handle:revive()
  if problem then
    return self.leader:feed { kind = "consulted", problem = problem }
  end
  call_within(self, { kind = "on_failure", failure = failure }, order.grace, function(answer)
    local event = { kind = "consulted", decision = answer.decision, problem = answer.problem }
    if answer.changes and answer.changes[1] then
      local policy, refused = user_error.catch(self.revise, answer.changes)
      event.policy = policy
      if refused then
        event.decision, event.problem = "fail", "the job hook on_failure has changed job.opt in vain: " .. refused
      end
    end
    self.leader:feed(event)
  end)
end

---@param leader jobrun.Leader
---@param handle jobrun.JobHooksHandle
---@param revise fun(changes: jobrun.OptChange[]): jobrun.Policy
---@return table closable In a task; closing it ends the hooks' process.
return function(leader, handle, revise)
  local self = { leader = leader, handle = handle, revise = revise }
  local subscriptions = {
    leader:subscribe("drain", function(order)
      drain(self, order)
    end),
    leader:subscribe("consult", function(order)
      consult(self, order)
    end),
  }
  return setmetatable({}, {
    __close = function()
      self.is_over = true
      for _, subscription in ipairs(subscriptions) do
        subscription:cancel()
      end
      handle:close()
      loop.wait_until(function()
        return handle:is_closed()
      end)
    end,
  })
end
