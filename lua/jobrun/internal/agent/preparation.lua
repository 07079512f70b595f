-- What the job hooks do on this node before an attempt's ranks start: `prepare`, and then `before_command` for each rank.
local layout = require "jobrun.internal.plan.layout"
local log = require "jobrun.internal.base.log"
local loop = require "jobrun.internal.loop"

local preparation = {}

---@class jobrun.Preparation
---@field private work jobrun.Work
---@field private hooks? jobrun.JobHooksHandle
---@field private send fun(message: table)
---@field private on_done? fun(may_start: boolean, problem: string?) Nil once it was called.
---@field private awaits_go boolean
---@field private is_calling? boolean
---@field private is_cancelled? boolean
---@field private timer? jobrun.Timer
local Preparation = {}
Preparation.__index = Preparation

---@private
---@param may_start boolean
---@param problem? string
function Preparation:conclude(may_start, problem)
  local on_done = self.on_done
  self.on_done = nil
  if self.timer then
    self.timer:cancel()
  end
  if on_done then
    on_done(may_start, problem)
  end
end

---@private
---@param message table
---@param go_on fun(answer: jobrun.HookAnswer)
function Preparation:call(message, go_on)
  local hooks = assert(self.hooks)
  self.is_calling = true
  hooks:call(message, function(answer)
    self.is_calling = false
    if answer.problem and self.is_cancelled then
      log.warn("%s", answer.problem)
    elseif answer.problem then
      hooks:request("fail", answer.problem)
    end
    if answer.problem or self.is_cancelled then
      return self:conclude(false)
    end
    go_on(answer)
  end)
end

---@private
---@param rank integer The first whose command the hook has not seen.
function Preparation:edit_commands(rank)
  local work, assignment = self.work, self.work.assignment
  local has_hook = self.hooks and self.hooks.hooks.before_command and work.driver.describe
  if has_hook and rank < assignment.first + assignment.count then
    local command, variables = work.driver.describe(work.launched, rank)
    local message = { kind = "before_command", rank = rank, command = command, variables = variables }
    message.local_rank = layout.local_rank(assignment, rank)
    return self:call(message, function(answer)
      work.launched.edits[rank] = answer
      self:edit_commands(rank + 1)
    end)
  elseif self.awaits_go then
    self.send { kind = "ready" }
  else
    self:conclude(true)
  end
end

---@param order table The coordinator's, or the agent's own.
function Preparation:obey(order)
  local is_urgent = order.kind == "kill" or order.kind == "abandon" or order.kind == "stop" and not order.only_attempt
  if order.kind == "go" and not self.is_cancelled then
    return self:conclude(true)
  elseif not is_urgent and order.kind ~= "end" and order.kind ~= "stop" then
    return
  end
  self.is_cancelled = true
  if not self.is_calling then
    self:conclude(false)
  elseif is_urgent then
    self.hooks:give_up "was cut short"
  elseif not self.timer then
    -- The next attempt may need what it is doing, and its Lua state.
    self.timer = loop.after(self.work.launch.grace, function()
      self.hooks:give_up "was cut short"
    end)
  end
end

---@param early_orders table[]
function Preparation:start(early_orders)
  local hooks = self.hooks
  for _, order in ipairs(early_orders) do
    self:obey(order)
  end
  local problem = hooks and self.on_done and hooks:begin(self.work.facts_for_hooks(), self.send)
  if problem then
    return self:conclude(false, problem)
  elseif not self.on_done then
    return
  elseif hooks and hooks.hooks.prepare and self.work.assignment.is_first_on_node then
    return self:call({ kind = "prepare" }, function()
      self:edit_commands(self.work.assignment.first)
    end)
  end
  self:edit_commands(self.work.assignment.first)
end

---@param start jobrun.Start
---@param work jobrun.Work
---@param send fun(message: table)
---@param on_done fun(may_start: boolean, problem: string?) Outside any task.
---@return jobrun.Preparation
function preparation.new(start, work, send, on_done)
  local self = { work = work, hooks = work.job_hooks, send = send, on_done = on_done, awaits_go = start.awaits_go }
  return setmetatable(self, Preparation)
end

return preparation
