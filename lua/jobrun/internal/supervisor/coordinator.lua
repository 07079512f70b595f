-- Runs one attempt across all members, on the leader: hears of failures, stops and hangs, and gives
-- the orders that follow. A job on one node has one member, and takes the same path.
local attempt = require "jobrun.internal.agent"
local events = require "jobrun.internal.loop"
local lazy = require "jobrun.internal.base.lazy"
local supervisor = require "jobrun.internal.c.supervisor"
local system = require "jobrun.internal.c.system"

local hang = lazy "jobrun.internal.report.hang"
local rank_states = lazy "jobrun.internal.agent.rank_states"

local conductor = {}

local TIMED_OUT = 124
-- Ranks often meet one Lua error together; this lets each reach it, and run on_error.
local SETTLE_SECONDS = 0.05
-- A program that lost its connection is seldom the cause, which may still be on its way out.
local SECONDS_TO_FIND_CAUSE = 3
local RECENT_SECONDS, RECENT_IF_UNEXPLAINED = 2, 60
local SECONDS_TO_ANSWER = 2
local SECONDS_TO_GATHER = 0.05

---The other supervisors of a job.
---@class jobrun.Followers
---@field send fun(message: table) To all that are connected.
---@field listener? fun(index: integer, message: table) A lost one's last message is "lost".

---All that is known of an attempt once it is over.
---@class jobrun.Outcome
---@field roster jobrun.RosterEntry[]
---@field runs_programs boolean
---@field done table<integer, table> Each member's last message.
---@field ended_at table<integer, number> When it came.
---@field failure? {rank: integer, at: number}
---@field trouble? {member: integer, message: string} A member's own, if that came first.
---@field stop_signal? integer
---@field hang? jobrun.Survey
---@field stalled? boolean

---@class jobrun.Conductor: jobrun.Outcome
---@field work jobrun.Work
---@field package part jobrun.Part
---@field package followers? jobrun.Followers
---@field package pending integer Members that are not done.
---@field package surveys table<integer, fun(index: integer, answer?: table)>
---@field package survey_count integer
---@field package timers table<string, jobrun.Timer>
---@field package left? table The order that is being gathered.
---@field package is_ending? boolean
---@field package is_looking? boolean
---@field package stopped_at_once? boolean
local Conductor = {}
Conductor.__index = Conductor

---The one that is running, for `jobrun status`.
---@type jobrun.Conductor?
conductor.current = nil

---@package
---@param order table
function Conductor:order(order)
  if self.followers then
    self.followers.send(order)
  end
  self.part.obey(order)
end

---Replaces an earlier timer of that name.
---@package
---@param name string
---@param seconds number
---@param action fun()
function Conductor:after(name, seconds, action)
  (self.timers[name] or {}).action = nil
  self.timers[name] = events.after(seconds, action)
end

---@param depth "state"|"stacks"|"autopsy" The last may end the ranks to get their stacks.
---@param on_result fun(survey: jobrun.Survey)
function Conductor:survey(depth, on_result)
  self.survey_count = self.survey_count + 1
  local id, answers, awaited, count = self.survey_count, {}, {}, 0
  local function conclude()
    if self.surveys[id] then
      self.surveys[id] = nil
      on_result(rank_states.join(self.roster, answers, self.done))
    end
  end
  for index = 0, #self.roster - 1 do
    awaited[index], count = not self.done[index], count + (self.done[index] and 0 or 1)
  end
  self.surveys[id] = function(index, answer)
    if awaited[index] then
      answers[index], awaited[index], count = answer, false, count - 1
    end
    if count == 0 then
      conclude()
    end
  end
  events.after(count > 0 and SECONDS_TO_ANSWER or 0, conclude)
  self:order { kind = "survey", id = id, depth = depth }
end

---@package
---@param patience? number
function Conductor:end_all(patience)
  if not self.is_ending then
    self.is_ending = true
    self:order { kind = "end", rank = self.failure and self.failure.rank, patience = patience }
  end
end

---@package
---@param depth "stacks"|"autopsy"
function Conductor:end_after_a_look(depth)
  self.is_looking = true
  self:survey(depth, function(survey)
    self.hang, self.is_looking = survey, false
    self:end_all()
  end)
end

---@package
---@param message table
function Conductor:take_failure(message)
  local at, is_first = system.clock() - message.age, not self.failure
  if self.trouble or self.stalled then
    return
  elseif is_first or (at < self.failure.at and not self.hang and not self.is_looking) then
    self.failure = { rank = message.rank, at = at }
  end
  if self.is_looking then
    return
  elseif is_first and message.reported_code == TIMED_OUT then
    self:end_after_a_look "stacks"
  elseif is_first and (message.is_secondary or message.reported_code and not self.runs_programs) then
    self:after("end", message.is_secondary and SECONDS_TO_FIND_CAUSE or SETTLE_SECONDS, function()
      self:end_all(RECENT_IF_UNEXPLAINED)
    end)
  elseif not message.is_secondary and (is_first or self.runs_programs) then
    self:end_all(RECENT_SECONDS)
  end
end

---@package
---@param index integer
---@param message table
function Conductor:take_last_word(index, message)
  if self.done[index] then
    return
  end
  self.done[index], self.ended_at[index], self.pending = message, system.clock(), self.pending - 1
  for _, take_answer in pairs(self.surveys) do
    take_answer(index)
  end
  if message.problem then
    self.trouble = self.trouble or not self.failure and { member = index, message = message.problem } or nil
    self:end_all()
  end
end

---Gathered, or a job's end would cost the square of its nodes.
---@package
---@param message {rank: integer, only_hook: boolean?}
function Conductor:take_leaving(message)
  local order = self.left or { kind = "left", ranks = {}, cut_short = {} }
  table.insert(message.only_hook and order.cut_short or order.ranks, message.rank)
  if not self.left then
    self.left = order
    self:after("left", SECONDS_TO_GATHER, function()
      self.left = nil
      self:order(order)
    end)
  end
end

---@package
function Conductor:warn_of_hang()
  self:after("overdue", SECONDS_TO_GATHER, function()
    self:survey("stacks", function(survey)
      if not self.failure and not self.is_ending then
        hang.warn(survey, self.work.launch)
      end
    end)
  end)
end

---@package
---@param seconds number
function Conductor:watch_for_stall(seconds)
  local timeout = self.work.launch.stall_timeout
  self:after("stall", seconds, function()
    self:survey("state", function(survey)
      if self.failure or self.stop_signal or self.is_ending or self.pending == 0 then
        return
      elseif survey.silence < timeout then
        return self:watch_for_stall(timeout - survey.silence)
      end
      self.stalled = true
      self:end_after_a_look "autopsy"
    end)
  end)
end

---@param index integer
---@param message table
function Conductor:hear(index, message)
  local kind = message.kind
  if kind == "done" or kind == "lost" then
    self:take_last_word(index, message)
  elseif kind == "failed" then
    self:take_failure(message)
  elseif kind == "stop" and (not self.stop_signal or message.at_once and not self.stopped_at_once) then
    self.stop_signal, self.stopped_at_once = self.stop_signal or message.signal, message.at_once
    self:order(message)
  elseif kind == "kill" then
    self:order(message)
  elseif kind == "orphaned" then
    self.stop_signal = supervisor.signals.KILL
  elseif kind == "left" then
    self:take_leaving(message)
  elseif kind == "overdue" then
    self:warn_of_hang()
  elseif kind == "surveyed" and self.surveys[message.id] then
    self.surveys[message.id](index, message)
  end
end

---@param start jobrun.Start
---@param work jobrun.Work
---@param wiring jobrun.Wiring
---@param followers? jobrun.Followers
---@return jobrun.Outcome
function conductor.run(start, work, wiring, followers)
  local self = setmetatable({ roster = start.roster, work = work, runs_programs = work.runs_programs }, Conductor)
  self.followers, self.pending, self.survey_count = followers, #start.roster, 0
  self.done, self.ended_at, self.surveys, self.timers = {}, {}, {}, {}
  self.part = attempt.part(start, work, 0, wiring, function(message)
    -- Later, as a message from another node would come, so that no handler runs inside another.
    events.after(0, function()
      self:hear(0, message)
    end)
  end)
  if followers then
    function followers.listener(index, message)
      self:hear(index, message)
    end
    followers.send(start)
  end
  conductor.current = self
  self.part.start()
  if (work.launch.stall_timeout or 0) > 0 and work.log_dir then
    self:watch_for_stall(work.launch.stall_timeout)
  end
  events.wait_until(function()
    return self.pending == 0 or events.is_orphaned and self.done[0]
  end)
  conductor.current, (followers or {}).listener = nil, nil
  for _, timer in pairs(self.timers) do
    timer.action = nil
  end
  return self
end

return conductor
