-- The coordinator's side of one attempt: it hears of failures, stops and hangs, and gives the orders that follow.
-- Here an agent's number is its place in the layout.
local lazy = require "jobrun.internal.base.lazy"

local gather = lazy "jobrun.internal.supervisor.coordinator.gather"
local hang_watch = lazy "jobrun.internal.supervisor.coordinator.hang_watch"
local open_surveys = lazy "jobrun.internal.supervisor.coordinator.open_surveys"

local attempt = {}

local KILL, TERM = 9, 15
-- Ranks often meet one Lua error together; this lets each reach it, and run on_error.
local SETTLE_SECONDS = 0.05
-- A program that lost its connection is seldom the cause, which may still be on its way out.
local SECONDS_TO_FIND_CAUSE = 3
-- How recent a program's traceback must be to earn it time to finish.
local RECENT_SECONDS, RECENT_IF_UNEXPLAINED = 2, 60
local SECONDS_TO_BATCH = 0.05
local SECONDS_TO_FIND_VANISHED = 0.2

---@class jobrun.EndedRank: jobrun.ExitInfo
---@field host string
---@field at number When it failed or ended, by the coordinator's clock.

---An agent's last message.
---@class jobrun.Done
---@field ranks jobrun.EndedRank[]
---@field problem? string Its own.
---@field grace_ran_out? boolean
---@field survivors jobrun.Survivor[]
---@field log_errors table<integer, string>

---@class jobrun.Announcement
---@field rank integer
---@field agent integer
---@field at number
---@field was_lost? boolean Its agent was, afterwards.

---What went wrong with an agent itself.
---@class jobrun.Trouble
---@field agent integer
---@field message string
---@field was_lost? boolean
---@field is_hooks? boolean A job hook there has failed the attempt.

---All that is known of an attempt once it is over.
---@class jobrun.Outcome
---@field layout jobrun.LayoutEntry[]
---@field done table<integer, jobrun.Done> By agent.
---@field failure? jobrun.Announcement The earliest.
---@field trouble? jobrun.Trouble If that came before any failure.
---@field vanished? jobrun.Trouble The first agent whose supervisor was lost, and not just its front process.
---@field stop_signal? integer
---@field hang? jobrun.RankStates
---@field exceeded? "stall_timeout"|"hang_timeout"|"progress_timeout" The limit that has ended it.
---@field success_reason? string A job hook has ended the run early.

---@class jobrun.CoordinatedAttempt: jobrun.Outcome
---@field id integer
---@field has_lost_agent? boolean
---@field unfit table<integer, string> By agent: why it could not start its ranks.
---@field package is_resizing? boolean
---@field package was_cut_short? boolean By a stop, on some agent.
---@field agenda jobrun.Agenda
---@field launch table
---@field package first_ranks integer[] Agent a's is item a + 1; the world size comes last.
---@field pending integer Agents that are not done.
---@field package orphans table<integer, true>
---@field paused table<integer, true>
---@field resumed_at number
---@field package surveys? jobrun.OpenSurveys
---@field package timers table<string, jobrun.Timer>
---@field package left? table The order that is being batched.
---@field warned_at? number
---@field is_ending? boolean
---@field package has_only_lost_peers? boolean All that have failed so far.
---@field package is_surveying? boolean Before it ends the ranks.
---@field stop_order? {at_once: boolean?, only_attempt: boolean?} The last.
---@field package unready integer Agents whose job hooks are awaited.
---@field package polls? {unheard: table<integer, true>, calls: integer} While the call at which programs stop is agreed.
---@field package has_agreed_on_call? boolean
---@field package gather? jobrun.Gather
---@field package departed? integer The first rank that has exited.
---@field is_checking_hang? boolean
---@field package is_killing? boolean
---@field package has_looked_for_vanished? boolean
local Attempt = {}
Attempt.__index = Attempt

---To every agent.
---@package
---@param order table
function Attempt:order(order)
  order.attempt = self.id
  self.agenda:order(order)
end

---@package
---@param orders table[]
function Attempt:order_all(orders)
  for _, order in ipairs(orders) do
    self:order(order)
  end
end

---Programs stop at the first call of `should_stop` that no agent has answered yet.
---@package
---@param agent integer It answers no further call for now, or is done.
---@param calls? integer How many it has answered.
function Attempt:take_calls(agent, calls)
  if self.has_agreed_on_call or not calls and not self.polls then
    return
  elseif not self.polls then
    self.polls = { unheard = {}, calls = 0 }
    for other = 0, #self.layout - 1 do
      self.polls.unheard[other] = not self.done[other] or nil
    end
  end
  self.polls.unheard[agent], self.polls.calls = nil, math.max(self.polls.calls, calls or 0)
  if not next(self.polls.unheard) then
    self.has_agreed_on_call = true
    self:order { kind = "stop_at", call = self.polls.calls + 1 }
  end
end

---@param agent integer It has asked its ranks to stop.
---@param calls? integer
function Attempt:take_stopping(agent, calls)
  self.was_cut_short = true
  self:take_calls(agent, calls)
end

---Replaces an earlier timer of that name.
---@param name string
---@param seconds number
---@param action fun()
function Attempt:after(name, seconds, action)
  if self.timers[name] then
    self.timers[name]:cancel()
  end
  self.timers[name] = self.agenda:after(seconds, action)
end

---@param depth "state"|"calls"|"stacks"|"final" The second looks into Pythons. The last may end the ranks to get their stacks.
---@param on_result fun(states: jobrun.RankStates)
function Attempt:survey(depth, on_result)
  if self.unready > 0 then
    return on_result { ranks = {} }
  end
  self.surveys = self.surveys or open_surveys.new(self.layout, self.done, self.agenda)
  self:order { kind = "survey", id = self.surveys:open(on_result), depth = depth }
end

---@package
---@param patience? number
function Attempt:end_ranks(patience)
  if not self.is_ending then
    self.is_ending = true
    self:order { kind = "end", rank = self.failure and self.failure.rank, patience = patience }
  end
end

---@param depth "stacks"|"final"
function Attempt:end_after_survey(depth)
  self.is_surveying = true
  if self.timers["end"] then
    self.timers["end"]:cancel()
  end
  self:survey(depth, function(states)
    self.hang, self.is_surveying = states, false
    self:end_ranks()
  end)
end

---@package
---@param message {origin: integer, rank: integer}
---@return boolean
function Attempt:is_about_own_rank(message)
  return message.rank >= self.first_ranks[message.origin + 1] and message.rank < self.first_ranks[message.origin + 2]
end

---@package
---@param message table
function Attempt:take_failure(message)
  if self.trouble or self.exceeded or self.is_surveying or not self:is_about_own_rank(message) then
    return
  end
  local at, is_first = self.agenda.now - message.age, not self.failure
  if is_first or at < self.failure.at and not self.hang then
    self.failure = { rank = message.rank, agent = message.origin, at = at }
  end
  local may_have_company = message.is_secondary or message.failure_kind == "error"
  local is_first_cause = is_first or self.has_only_lost_peers and not self.is_ending
  self.has_only_lost_peers = is_first_cause and message.is_secondary
  if is_first_cause and message.is_torch then
    self:end_after_survey "final"
  elseif is_first and message.failure_kind == "timeout" then
    self:end_after_survey "stacks"
  elseif is_first and may_have_company then
    self:after("end", message.is_secondary and SECONDS_TO_FIND_CAUSE or SETTLE_SECONDS, function()
      self:end_ranks(RECENT_IF_UNEXPLAINED)
    end)
  elseif not may_have_company then
    self:end_ranks(RECENT_SECONDS)
  end
end

---@package
---@param agent integer
---@param is_paused boolean
function Attempt:take_pause(agent, is_paused)
  local was_paused = next(self.paused) ~= nil
  self.paused[agent] = is_paused or nil
  if was_paused ~= (next(self.paused) ~= nil) then
    self.resumed_at = self.agenda.now
    self:order { kind = "pause", is_paused = not was_paused }
  end
end

---@package
---@param agent integer
---@param done jobrun.Done
---@param trouble? jobrun.Trouble
function Attempt:take_done(agent, done, trouble)
  for _, rank in ipairs(done.ranks) do
    rank.host, rank.at = self.layout[agent + 1].host, self.agenda.now - rank.age
  end
  self.done[agent], self.pending = done, self.pending - 1
  if not done.ranks[1] then
    self.was_cut_short, self.unfit[agent] = true, self.unfit[agent] or done.problem
  end
  if trouble and not self.failure then
    self.trouble = self.trouble or trouble
  end
  self:take_pause(agent, false)
  self:take_calls(agent)
  if self.surveys then
    self.surveys:excuse(agent)
  end
  if trouble then
    self:end_ranks()
  end
end

---Its supervisor is gone too, or can't be reached.
---@param agent integer
---@param reason string
function Attempt:take_vanishing(agent, reason)
  local trouble = { agent = agent, message = reason, was_lost = true }
  -- A mere orphan was most likely killed by its launcher, because of this one.
  if not self.vanished and self.trouble and self.orphans[self.trouble.agent] then
    self.trouble = trouble
  end
  self.vanished = self.vanished or trouble
end

---@package
---@param agent integer
---@param reason string
function Attempt:take_loss(agent, reason)
  local trouble = { agent = agent, message = reason, was_lost = true }
  self.has_lost_agent = true
  if not self.orphans[agent] then
    self:take_vanishing(agent, reason)
  end
  if self.failure and self.failure.agent == agent then
    self.failure.was_lost = true
  end
  self:take_done(agent, { ranks = {}, survivors = {}, log_errors = {} }, trouble)
end

---Batched, or a job's end would cost the square of its nodes.
---@package
---@param message {origin: integer, rank: integer, only_hook: boolean?}
function Attempt:take_leaving(message)
  if not self:is_about_own_rank(message) then
    return
  elseif not self.left then
    self.left = { kind = "left", ranks = {}, cut_short = {} }
    self:after("left", SECONDS_TO_BATCH, function()
      self:order(assert(self.left))
      self.left = nil
    end)
  end
  table.insert(message.only_hook and self.left.cut_short or self.left.ranks, message.rank)
  if not message.only_hook and not self.departed then
    self.departed = message.rank
    self:order_all(self.gather and self.gather:abandon(message.rank) or {})
  end
end

---@package
---@param message table
function Attempt:take_contribution(message)
  if self:is_about_own_rank(message) then
    self.gather = self.gather or gather.new(self.first_ranks[#self.first_ranks])
    self:order_all(self.gather:take(message, self.departed))
  end
end

---@package
function Attempt:let_ranks_start()
  if (self.launch.stall_timeout or 0) > 0 then
    hang_watch.watch_for_stall(self, self.launch.stall_timeout)
  end
end

---@package
function Attempt:take_readiness()
  self.unready = self.unready - 1
  if self.unready == 0 and not self.is_ending and not self.stop_order then
    self:order { kind = "go" }
    self:let_ranks_start()
  end
end

---It is passed on once, and again whenever it asks for more.
---@param signal integer
---@param at_once? boolean Some agent's ranks will not stop by themselves.
---@param only_attempt? boolean A job hook has ended the run early.
function Attempt:stop(signal, at_once, only_attempt)
  local last = self.stop_order
  if not only_attempt then
    self.stop_signal = self.stop_signal or signal
  end
  if not last or at_once and not last.at_once or last.only_attempt and not only_attempt then
    local order = { kind = "stop", signal = signal, at_once = at_once or last and last.at_once }
    order.only_attempt = not self.stop_signal or nil
    self.stop_order = order
    self:order(order)
  end
end

---So that the next attempt can have other agents.
---@param signal integer
---@param at_once? boolean
---@return boolean is_cause Nothing else was ending it.
function Attempt:stop_to_resize(signal, at_once)
  local is_cause = not (self.stop_order or self.is_ending or self.failure)
  self.is_resizing = true
  if not self.is_ending then
    self:stop(signal, at_once, true)
  end
  return is_cause
end

---Ranks that had all ended before they could be asked have done their work.
---@return boolean
function Attempt:was_stopped_to_resize()
  return self.is_resizing and self.was_cut_short or false
end

---Also after its agent is done, since the hooks may still be reading lines.
---@param message {origin: integer, action: "succeed"|"fail", reason: string}
function Attempt:take_request(message)
  local is_decided = self.failure or self.trouble or self.exceeded
  if message.action == "fail" and self.unready > 0 then
    self.unfit[message.origin] = self.unfit[message.origin] or message.reason
  end
  if message.action == "succeed" then
    if not is_decided and not self.success_reason then
      self.success_reason = message.reason
      self:stop(TERM, nil, true)
    end
  elseif is_decided or self.stop_signal or self.success_reason then
    self.agenda:order { kind = "log", lines = { "warning: " .. message.reason }, tone = "warning" }
  else
    self.trouble = { agent = message.origin, message = message.reason, is_hooks = true }
    self:end_ranks()
  end
end

---@param agent integer
---@return boolean
function Attempt:would_succeed_with(agent)
  return self.pending == 1 and not self.done[agent] and not self.failure
end

function Attempt:kill()
  if not self.is_killing then
    self.is_killing = true
    self:order { kind = "kill" }
  end
end

---@param agent integer Its front process was killed.
function Attempt:take_orphan(agent)
  self.orphans[agent] = true
  if agent == 0 then
    self.stop_signal = KILL
    self:after("orphaned", SECONDS_TO_FIND_VANISHED, function()
      self.has_looked_for_vanished = true
    end)
  end
end

---@param message table From an agent of this attempt, or the news that it was lost.
function Attempt:hear(message)
  local kind, agent = message.kind, message.origin
  if self.done[agent] then
    return
  elseif kind == "done" then
    self:take_done(agent, message, message.problem and { agent = agent, message = message.problem })
  elseif kind == "lost" then
    self:take_loss(agent, message.reason)
  elseif kind == "failed" then
    self:take_failure(message)
  elseif kind == "left" then
    self:take_leaving(message)
  elseif kind == "ready" then
    self:take_readiness()
  elseif kind == "contribution" then
    self:take_contribution(message)
  elseif kind == "paused" then
    self:take_pause(agent, message.is_paused)
  elseif kind == "surveyed" and self.surveys then
    self.surveys:take_answer(message.id, agent, message)
  elseif kind == "hung" then
    hang_watch.take_hang(self, message.limit)
  elseif kind == "overdue" then
    self:after("overdue", SECONDS_TO_BATCH, function()
      hang_watch.warn(self)
    end)
  end
end

---A leader that was killed waits for the others only a moment, to learn whether one of them is the reason.
---@return boolean
function Attempt:is_over()
  if self.orphans[0] and #self.layout > 1 then
    return self.done[0] ~= nil and (self.vanished ~= nil or self.has_looked_for_vanished == true)
  end
  return self.pending == 0
end

---Nothing more comes of it.
function Attempt:close()
  self.is_ending = true
  if self.surveys then
    self.surveys:close()
  end
  for _, timer in pairs(self.timers) do
    timer:cancel()
  end
end

---@param id integer
---@param layout jobrun.LayoutEntry[]
---@param policy jobrun.Policy
---@param agenda jobrun.Agenda
---@return jobrun.CoordinatedAttempt
function attempt.new(id, layout, policy, agenda)
  local launch = policy.launch
  local self = setmetatable({ id = id, layout = layout, launch = launch, agenda = agenda, pending = #layout }, Attempt)
  self.done, self.orphans, self.paused, self.timers, self.first_ranks = {}, {}, {}, {}, { 0 }
  self.resumed_at, self.unfit = -math.huge, {}
  for index, entry in ipairs(layout) do
    self.first_ranks[index + 1] = self.first_ranks[index] + entry.ranks
  end
  self.unready = policy.hooks.prepares and #layout or 0
  if self.unready == 0 then
    self:let_ranks_start()
  end
  return self
end

return attempt
