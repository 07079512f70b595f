-- Decides for the whole job: who belongs to it, when an attempt starts and ends, whether another follows, and who is to
-- blame. Events go in and orders come out. It does no I/O and reads no clock; docs/architecture.md lists both kinds.
local agenda = require "jobrun.internal.supervisor.coordinator.agenda"
local arrange = require "jobrun.internal.supervisor.coordinator.arrangement"
local lazy = require "jobrun.internal.base.lazy"
local membership = require "jobrun.internal.supervisor.coordinator.membership"
local on = require "jobrun.internal.supervisor.coordinator.events"
local results = require "jobrun.internal.report.result"
local text = require "jobrun.internal.base.text"

local blame = lazy "jobrun.internal.supervisor.coordinator.blame"
local resizing = lazy "jobrun.internal.supervisor.coordinator.resizing"

local coordinator = {}

local KILL, TIMED_OUT = 9, 124
local FIRST_REMINDER_SECONDS, LONGEST_REMINDER_SECONDS = 2, 60
local FIRST_BACK_OFF, LONGEST_BACK_OFF = 0.2, 10
local DEFAULT_LAST_CALL = 5

---What it needs to know of one run.
---@class jobrun.Policy
---@field launch table The run's settings.
---@field ranks integer The leader's own.
---@field has_collectives boolean
---@field may_restart boolean
---@field outlasts_losses? boolean In an elastic job, however many there are.
---@field hooks {prepares: boolean?, reads_lines: boolean?, decides: boolean?} What the job hooks do.
---@field told_world_size? integer What a template was told.
---@field dir? string Where the logs are.

---@class jobrun.Coordinator
---@field phase "idle"|"gathering"|"preparing"|"running"|"draining"|"consulting"|"backing_off"|"dismissing"
---@field shape jobrun.JobShape
---@field agenda jobrun.Agenda
---@field members jobrun.Membership
---@field resizing? jobrun.Resizing Only in an elastic job.
---@field package last_call? "open"|"over" While it gathers, and has enough agents.
---@field busy table<integer, integer[]> By agent: ranks of an earlier attempt that have not ended.
---@field stop_signal? integer It holds for all later runs.
---@field policy? jobrun.Policy
---@field only_gathers? boolean
---@field has_gathered? boolean
---@field arrangement? jobrun.Arrangement
---@field attempt? jobrun.CoordinatedAttempt
---@field attempts integer Of all runs.
---@field restarts integer Of this run.
---@field counted_restarts integer Those that followed a failure, and not a change of size.
---@field package may_go_on? boolean The last attempt lost an agent, and enough are left.
---@field package unfit? string Who could not start it, and was left out.
---@field last_failure? jobrun.Result Of this run.
---@field hook_request? {action: "succeed"|"fail", reason: string} The first that `on_failure` has made.
---@field is_hurried? boolean Nothing waits for the job hooks.
---@field package timers jobrun.Timer[] This phase's.
---@field farewell? {order: table, untold: integer}
local Coordinator = {}
Coordinator.__index = Coordinator

---@param phase string
function Coordinator:enter(phase)
  for _, timer in ipairs(self.timers) do
    timer:cancel()
  end
  self.phase, self.timers = phase, {}
end

---Unless the phase ends first.
---@param seconds number
---@param action fun()
function Coordinator:after(seconds, action)
  table.insert(self.timers, self.agenda:after(seconds, action))
end

---@param result jobrun.Result
---@param lacks_agents? boolean
function Coordinator:conclude(result, lacks_agents)
  self:enter "idle"
  self.agenda:order {
    kind = "conclude",
    result = result,
    lacks_agents = lacks_agents or not self.members:has_enough(),
  }
end

---@package
---@return string
function Coordinator:survivors()
  local ranks = {}
  for _, own in pairs(self.busy) do
    table.move(own, 1, #own, #ranks + 1, ranks)
  end
  table.sort(ranks)
  return text.ranks(ranks)
end

---@return number
function Coordinator:last_call_seconds()
  return self.policy.launch.last_call or DEFAULT_LAST_CALL
end

---Once an elastic job has enough agents, it waits a while for more.
---@package
---@return boolean
function Coordinator:has_its_agents()
  if not self.members:has_enough() then
    return false
  elseif not self.members:is_complete() and not self.last_call then
    self.last_call = "open"
    self:after(self:last_call_seconds(), function()
      self.last_call = self.members:has_enough() and "over" or nil
    end)
  end
  return self.members:is_complete() or self.last_call == "over"
end

---Goes on once the agents are there, and free.
---@package
function Coordinator:check_gathering()
  if self.phase ~= "gathering" then
    return
  elseif self.stop_signal and self.only_gathers and not self.members:has_enough() then
    local message = "asked to stop while waiting for " .. self.members:absentees()
    return self:conclude(results.without_culprit("stopped", 128 + self.stop_signal, "signal", message))
  elseif self.stop_signal then
    return self:conclude(results.stopped_by(self.stop_signal))
  elseif not self:has_its_agents() or next(self.busy) then
    return
  end
  local arrangement, problem = arrange(self.members, self.shape, self.policy)
  self.has_gathered, self.arrangement = true, arrangement
  if not arrangement then
    self:conclude(results.without_culprit("failed", 1, "node", assert(problem)))
  elseif self.only_gathers then
    self:conclude(results.success())
  else
    self:enter "preparing"
    self.agenda:order { kind = "prepare", restarts = self.restarts, arrangement = arrangement }
  end
end

---@package
---@param seconds number
function Coordinator:remind_after(seconds)
  self:after(seconds, function()
    if not self.members:has_enough() then
      local line = "waiting for " .. self.members:absentees() .. (self.shape.cause or "")
      self.agenda:order { kind = "log", lines = { line } }
      self.agenda:order { kind = "waiting", line = line }
    end
    self:remind_after(math.min(4 * seconds, LONGEST_REMINDER_SECONDS))
  end)
end

---A node never runs two attempts at once.
---@package
function Coordinator:give_up_on_survivors()
  local line = ("cannot start again while %s can't be ended"):format(self:survivors())
  local result = self.last_failure or results.without_culprit("failed", 1, "node", line)
  if result == self.last_failure then
    table.insert(result.lines, line)
  end
  self:conclude(result, true)
end

function Coordinator:gather()
  local launch = self.policy.launch
  self:enter "gathering"
  self.last_call = self.has_gathered and self.members:has_enough() and "over" or nil
  self:check_gathering()
  if self.phase ~= "gathering" then
    return
  end
  self:after(launch.join_timeout, function()
    if self.members:has_enough() then
      self.last_call = "over"
      if next(self.busy) then
        self:give_up_on_survivors()
      end
      return
    end
    local message = "gave up waiting for %s after %g s (launch.join_timeout)"
    message = message:format(self.members:absentees(), launch.join_timeout) .. (self.shape.cause or "")
    self:conclude(results.without_culprit("failed", TIMED_OUT, "timeout", message))
  end)
  self:after(launch.grace, function()
    if next(self.busy) then
      self:give_up_on_survivors()
    end
  end)
  self:remind_after(FIRST_REMINDER_SECONDS)
end

---@package
---@param result jobrun.Result The last attempt's.
---@param line? string
---@param pause number
function Coordinator:start_again(result, line, pause)
  local lines = table.move(result.lines, 1, #result.lines, 1, {})
  lines[#lines + 1] = line
  self.agenda:order { kind = "log", lines = lines, tone = "warning" }
  self.agenda:order { kind = "result", lines = lines }
  self:enter "backing_off"
  self:after(pause, function()
    self.restarts, self.last_failure = self.restarts + 1, result.cause and result
    self:gather()
  end)
end

---@package
---@param failure jobrun.Result
---@param why string
function Coordinator:restart(failure, why)
  local earlier, pause = self.counted_restarts, 0
  if earlier > 0 and not self.may_go_on then
    pause = math.min(FIRST_BACK_OFF * 2.0 ^ (earlier - 1), LONGEST_BACK_OFF)
  end
  self.counted_restarts = earlier + 1
  self:start_again(failure, ("restart %d%s"):format(self.counted_restarts, why), pause)
end

---@param result jobrun.Result
---@param decision? "restart"|"fail" The job hook `on_failure`'s.
function Coordinator:restart_or_conclude(result, decision)
  local limit = self.policy.launch.max_restarts
  if result.state ~= "failed" or self.stop_signal or decision == "fail" then
    self:conclude(result)
  elseif self.unfit then
    self:start_again(result, "the job goes on without " .. self.unfit, 0)
  elseif decision == "restart" then
    self:restart(result, ", as on_failure asks")
  elseif self.may_go_on and self.policy.outlasts_losses then
    self:restart(result, ", without that node")
  elseif self.counted_restarts < limit and not result.is_permanent then
    self:restart(result, " of " .. limit)
  else
    self:conclude(result)
  end
end

---@param warning? string
function Coordinator:end_attempt(warning)
  local current, policy = assert(self.attempt), assert(self.policy)
  self.attempt = nil
  local result = results.of(current, blame.find(current), policy.launch, policy.dir)
  if warning then
    table.insert(result.lines, 1, "warning: " .. warning)
  end
  self.agenda:order { kind = "ended", attempt = current.id, result = result }
  if self.resizing then
    self.resizing:end_attempt()
    self.unfit = self.resizing:leave_out_unfit(current)
    self.may_go_on = current.has_lost_agent and self.members:has_enough()
  end
  if current.success_reason then
    -- A rank that fails as it stops may have saved nothing, so that counts; but the run is over.
    return self:conclude(result)
  elseif result.state == "succeeded" and current:was_stopped_to_resize() then
    return self:start_again(result, nil, 0)
  elseif result.state ~= "failed" or self.stop_signal or not policy.hooks.decides then
    return self:restart_or_conclude(result)
  end
  self:enter "consulting"
  self.last_failure, self.hook_request = result, nil
  self.agenda:order { kind = "consult", result = result, host = current.layout[1].host, grace = policy.launch.grace }
end

---@package
function Coordinator:check_attempt()
  local current, policy = self.attempt, self.policy
  if self.phase ~= "running" or not (current and policy and current:is_over()) then
    return
  end
  current:close()
  if not policy.hooks.reads_lines or self.is_hurried then
    return self:end_attempt()
  end
  self:enter "draining"
  local order = { kind = "drain", attempt = current.id }
  if not self.stop_signal then
    order.grace = policy.launch.grace
  end
  self.agenda:order(order)
end

---Followers exit only when they are told to, since a launcher may kill every task once one has failed.
---@package
function Coordinator:check_dismissal()
  if self.phase == "dismissing" and self.members.count == 1 and self.farewell.untold <= 0 then
    self:enter "idle"
    self.agenda:order { kind = "dismissed" }
  end
end

---@param signal integer
function Coordinator:note_stop(signal)
  local is_new = not self.stop_signal
  self.stop_signal = self.stop_signal or signal
  if self.phase == "backing_off" then
    self:conclude(results.stopped_by(self.stop_signal))
  elseif self.phase == "consulting" then
    self:conclude(assert(self.last_failure))
  elseif self.phase == "draining" and (is_new or signal == KILL) then
    self.attempt.stop_signal = signal
    self:end_attempt()
  end
end

---An attempt knows its agents by their places in its layout.
---@param event table An agent's, or about one.
---@return table? event With that as its origin. Nil if there is no attempt, or the agent has no part in it.
function Coordinator:placed(event)
  local place = self.attempt and self.arrangement.places[event.origin]
  if not place then
    return nil
  end
  return place == event.origin and event or setmetatable({ origin = place }, { __index = event })
end

---@param event {kind: string, origin: integer?, attempt: integer?}
---@param now number Seconds, on any clock that doesn't go back.
---@return table[] orders
function Coordinator:step(event, now)
  self.agenda:advance(now)
  if on[event.kind] then
    on[event.kind](self, event)
  elseif self:placed(event) and event.attempt == self.attempt.id then
    self.attempt:hear(assert(self:placed(event)))
  end
  self:check_attempt()
  self:check_gathering()
  self:check_dismissal()
  return self.agenda:take_orders()
end

---@return number at When it wants a `tick`, if nothing else comes first; perhaps infinity.
function Coordinator:deadline()
  return self.agenda:deadline()
end

---@param shape jobrun.JobShape
---@param own jobrun.Hello The leader's.
---@return jobrun.Coordinator
function coordinator.new(shape, own)
  local self = { phase = "idle", shape = shape, agenda = agenda.new(), members = membership.new(shape, own) }
  self.busy, self.timers, self.attempts, self.restarts, self.counted_restarts = {}, {}, 0, 0, 0
  self.resizing = shape.least and resizing.new(self.members, self.agenda)
  return setmetatable(self, Coordinator)
end

return coordinator
