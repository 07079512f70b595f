-- What the coordinator does on each kind of event. Any other kind is an agent's message about the attempt.
local attempt = require "jobrun.internal.supervisor.coordinator.attempt"
local results = require "jobrun.internal.report.result"

local KILL = 9
local SECONDS_TO_PART = 2

local on = {}

function on.tick() end

---@param self jobrun.Coordinator
---@param event table
function on.join(self, event)
  local expects_returns = self.has_gathered == true and (self.policy.may_restart or self.shape.is_attached)
  if self.shape.is_attached and self.farewell and self.farewell.untold <= 0 then
    -- Its script has gone on to the next job, whose leader comes after this one.
    local refusal = { kind = "job", reason = "it leads a job that is over", is_final = false }
    return self.agenda:order { kind = "refuse", ticket = event.ticket, refusal = refusal }
  end
  local index, refusal = self.members:admit(event.member, expects_returns)
  if not index then
    return self.agenda:order { kind = "refuse", ticket = event.ticket, refusal = refusal }
  end
  self.agenda:order { kind = "admit", ticket = event.ticket, agent = index }
  if self.phase == "dismissing" then
    self.farewell.untold = self.farewell.untold - 1
    self.agenda:order(self.farewell.order)
  elseif self.resizing and self.attempt then
    -- It may have the index of one that this attempt has lost.
    self.arrangement.places[index] = nil
    if #self.attempt.layout == self.shape.size then
      self.agenda:order { kind = "waiting", to = index, line = "this node is a spare" }
    end
    self.resizing:take_arrival(self:last_call_seconds())
  end
end

---@param self jobrun.Coordinator
---@param event table
function on.lost(self, event)
  self.members:remove(event.origin)
  self.busy[event.origin] = nil
  local placed = self:placed(event)
  if placed then
    self.attempt:hear(placed)
  end
end

---@param self jobrun.Coordinator
---@param event table
function on.gather(self, event)
  self.policy, self.only_gathers = event.policy, true
  self:gather()
end

---@param self jobrun.Coordinator
---@param event table
function on.run(self, event)
  self.policy, self.only_gathers, self.last_failure = event.policy, false, nil
  self.restarts, self.counted_restarts = 0, 0
  self:gather()
end

---@param self jobrun.Coordinator
---@param event table
function on.prepared(self, event)
  if self.stop_signal then
    return self:conclude(results.stopped_by(self.stop_signal))
  elseif event.problem then
    return self:conclude(results.without_culprit("failed", 1, "node", event.problem))
  end
  local arrangement, start = assert(self.arrangement), event.start
  -- An agent may have been lost meanwhile, and another may have come in its place.
  if self.members.changes ~= arrangement.changes then
    return self:gather()
  end
  self:enter "running"
  self.attempts = self.attempts + 1
  self.members:keep_order(arrangement.layout)
  start.kind, start.attempt, start.restarts = "start", self.attempts, self.restarts
  start.layout, start.uses_mpi = arrangement.layout, arrangement.uses_mpi
  start.awaits_go, start.counted_restarts = self.policy.hooks.prepares or false, self.counted_restarts
  self.agenda:order(start)
  self.attempt = attempt.new(self.attempts, arrangement.layout, self.policy, self.agenda)
  if self.resizing then
    self.resizing:begin_attempt(self.attempt)
  end
end

---@param self jobrun.Coordinator
---@param event table
function on.stop(self, event)
  local current = self.phase == "running" and self.attempt
  local placed = self:placed(event)
  local is_current = current and placed and event.attempt == current.id
  local only_attempt = event.only_attempt
  if self.resizing and not only_attempt and not self.stop_signal then
    local has_ranks = current and placed and not event.is_after_exits
    only_attempt = self.resizing:take_departure(event, has_ranks == true) or nil
  end
  if not only_attempt then
    self:note_stop(event.signal)
  end
  -- Once all ranks have exited, there is nothing left to stop, and their result stands.
  if not current or event.is_after_exits and placed and current:would_succeed_with(placed.origin) then
    return
  elseif is_current or not only_attempt then
    current:stop(event.signal, is_current and event.at_once or nil, only_attempt)
  end
  if is_current then
    current:take_stopping(assert(placed).origin, event.calls)
  end
end

---@param self jobrun.Coordinator
---@param event table
function on.kill(self, event)
  if self.members:is_retired(event.origin) and not self.stop_signal then
    return self.phase == "running" and self:placed(event) and self.attempt:kill()
  end
  self.is_hurried = true
  if self.phase == "running" then
    self.attempt:kill()
  elseif self.phase == "draining" then
    self:end_attempt()
  end
end

---@param self jobrun.Coordinator
---@param event table
function on.orphaned(self, event)
  local placed = self:placed(event)
  if placed then
    self.attempt:take_orphan(placed.origin)
  end
  if event.origin == 0 then
    self.is_hurried = true
    self:note_stop(KILL)
  end
end

---@param self jobrun.Coordinator
---@param event table
function on.request(self, event)
  local placed = self:placed(event)
  if placed and event.attempt == self.attempt.id then
    self.attempt:take_request(placed)
  elseif self.phase == "consulting" and event.origin == 0 then
    self.hook_request = self.hook_request or event
  end
end

---@param self jobrun.Coordinator
---@param event table
function on.drained(self, event)
  if self.phase == "draining" and event.attempt == self.attempt.id then
    self:end_attempt(event.warning)
  end
end

---@param self jobrun.Coordinator
---@param event table
function on.consulted(self, event)
  local request = self.hook_request
  if self.phase ~= "consulting" then
    return
  elseif request and request.action == "succeed" then
    return self:conclude(results.success(request.reason))
  end
  local result = assert(self.last_failure)
  self.policy = event.policy or self.policy
  result.lines[#result.lines + 1] = event.problem
  result.lines[#result.lines + 1] = request and request.reason
  self:restart_or_conclude(result, request and "fail" or event.decision)
end

---@param self jobrun.Coordinator
---@param event table
function on.vanished(self, event)
  local placed = self:placed(event)
  if placed then
    self.attempt:take_vanishing(placed.origin, event.reason)
  end
end

---@param self jobrun.Coordinator
---@param event table
function on.done(self, event)
  local placed = self:placed(event)
  if not (placed and event.attempt == self.attempt.id) then
    return
  end
  for _, survivor in ipairs(event.survivors) do
    if survivor.rank then
      self.busy[event.origin] = self.busy[event.origin] or {}
      table.insert(self.busy[event.origin], survivor.rank)
    end
  end
  self.attempt:hear(placed)
end

---@param self jobrun.Coordinator
---@param event table
function on.idle(self, event)
  self.busy[event.origin] = nil
end

---@param self jobrun.Coordinator
---@param event table
function on.inspect(self, event)
  local function answer(states)
    self.agenda:order { kind = "inspected", ticket = event.ticket, ranks = states.ranks }
  end
  if self.phase == "running" then
    self.attempt:survey(event.depth, answer)
  else
    answer { ranks = {} }
  end
end

---@param self jobrun.Coordinator
---@param event table
function on.dismiss(self, event)
  self:enter "dismissing"
  self.farewell = { order = { kind = "farewell", code = event.code, reason = event.reason }, untold = 0 }
  if event.tells_latecomers then
    self.farewell.untold = (self.shape.started or self.shape.size) - self.members.count
  end
  self.agenda:order(self.farewell.order)
  self:after(SECONDS_TO_PART, function()
    self:enter "idle"
    self.agenda:order { kind = "dismissed" }
  end)
end

return on
