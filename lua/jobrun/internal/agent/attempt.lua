-- An agent's ranks in one attempt: tells the coordinator what becomes of them, and takes its orders.
local exit_info = require "jobrun.internal.agent.exit_info"
local lazy = require "jobrun.internal.base.lazy"
local loop = require "jobrun.internal.loop"
local orphans = require "jobrun.internal.agent.orphans"
local report_end = require "jobrun.internal.agent.report_end"
local supervisor = require "jobrun.internal.c.supervisor"
local system = require "jobrun.internal.c.system"

local disk_watch = lazy "jobrun.internal.agent.disk_watch"
local ending = lazy "jobrun.internal.agent.ending"
local orders = lazy "jobrun.internal.agent.orders"
local program_server = lazy "jobrun.internal.agent.program_server"
local program_signals = lazy "jobrun.internal.agent.program_signals"
local progress_watch = lazy "jobrun.internal.agent.progress_watch"
local rank_states = lazy "jobrun.internal.agent.rank_states"

local attempt = {}

local SIGNALS = supervisor.signals

---@class jobrun.LocalRank: jobrun.RankOutput
---@field pid integer
---@field exit? {code: integer, signal: integer?, peak_kib: integer?}
---@field exited_at? number
---@field traceback_at? number
---@field step? integer As a program has told it.
---@field was_signalled? boolean By jobrun, as with the next two.
---@field was_spared? boolean For a while, since it had just printed a traceback.
---@field was_killed? boolean
---@field handlers? jobrun.Recipient[] Those of a program's processes that handle the signal which is ending it.
---@field teardown? "hurried"|"unheard" Why it was killed before its hooks were done.
---@field was_announced? boolean The coordinator was told that it failed;
---@field was_cut_short? boolean that its hook was cut short;
---@field has_left? boolean that it takes no further part.

---@class jobrun.Attempt
---@field id integer
---@field phase "preparing"|"starting"|"running"|"closing"
---@field work jobrun.Work
---@field ranks jobrun.LocalRank[]
---@field control jobrun.Control While it is running, as is the next.
---@field processes jobrun.LocalRanks
---@field send fun(message: table)
---@field is_ending? boolean
---@field is_stopping? boolean
---@field has_told_of_signal? boolean The coordinator knows that the stop is for the whole job.
---@field server? jobrun.ProgramServer Once it is needed.
---@field inspector? jobrun.Inspector Once a Python has connected.
---@field listeners integer[] For those two.
---@field private is_paused? boolean On any node.
---@field private paused_at number When that, or a prompt, was last seen.
---@field preparation? jobrun.Preparation
---@field gives_up_at? number After a request to stop: when it no longer waits for the disk.
---@field memory_kills? integer The cgroup's, at the start.
---@field exit_infos jobrun.ExitInfo[] Once it is closing.
---@field surveys table<function, true> Each answers one that is under way.
---@field start_order jobrun.Start
---@field children table<integer, true>
---@field early_orders table[]
---@field private alive integer
---@field private overdue integer
---@field private pauses table<string, true>
---@field private timers table<string, jobrun.Timer>
---@field private subscriptions jobrun.Subscription[]
---@field grace_ran_out? boolean
local Attempt = {}
Attempt.__index = Attempt

---Replaces an earlier timer of that name. All end with the ranks.
---@param name string
---@param seconds number
---@param action fun()
function Attempt:after(name, seconds, action)
  if self.timers[name] then
    self.timers[name]:cancel()
  end
  self.timers[name] = loop.after(seconds, action)
end

---@param name string
---@return boolean has_timer One of that name was set, and may have run.
function Attempt:has_timer(name)
  return self.timers[name] ~= nil
end

---@param seconds number
function Attempt:give_up_on_disk_after(seconds)
  self.gives_up_at = math.min(self.gives_up_at or math.huge, system.clock() + seconds)
end

---@return boolean
function Attempt:is_running()
  return self.phase == "running"
end

---@param number integer
---@return boolean
function Attempt:is_stop_signal(number)
  if number ~= SIGNALS[self.work.launch.stop_signal] then
    return false
  elseif self.phase == "preparing" or self.phase == "starting" then
    -- No program is there yet to give it another meaning.
    return true
  end
  return self.work.driver.hears_stop_signal or self.server ~= nil and self.server:is_polled()
end

---While any agent is paused, no time-out runs on any node.
---@param cause "suspended"|"disk"
---@param is_paused boolean
function Attempt:pause_for(cause, is_paused)
  local was_paused = next(self.pauses) ~= nil
  self.pauses[cause] = is_paused or nil
  if was_paused ~= (next(self.pauses) ~= nil) then
    self.send { kind = "paused", is_paused = not was_paused }
  end
end

---@param is_paused boolean The coordinator's word.
function Attempt:pause(is_paused)
  self.is_paused, self.paused_at = is_paused, system.clock()
  self.control:pause(is_paused)
end

---@return number seconds Since the job was last paused, or a rank here was at a debugger's prompt.
function Attempt:unpaused_seconds()
  if self.is_paused or self.control:read().is_at_prompt then
    self.paused_at = system.clock()
  end
  return system.clock() - self.paused_at
end

---@param rank jobrun.LocalRank
function Attempt:announce_failure(rank)
  if rank.was_announced then
    return
  end
  rank.was_announced = true
  local cell = self.control:rank(rank.rank)
  local failure_kind, is_secondary = self.work.driver.first_impression(self, rank, cell)
  local is_torch = exit_info.torch_cause(self, rank) ~= nil
  local age = system.clock() - (cell.failed_at or system.clock())
  self.send {
    kind = "failed",
    rank = rank.rank,
    age = math.max(age, 0),
    failure_kind = failure_kind,
    is_secondary = is_secondary and not is_torch,
    is_torch = is_torch or nil,
  }
end

---@private
---@return boolean has_other_domains They learn only through the coordinator what happens here.
function Attempt:has_other_domains()
  return self.work.assignment.domain_size < self.work.assignment.world_size
end

---@param rank jobrun.LocalRank
function Attempt:announce_leaving(rank)
  if not rank.has_left and (self:has_other_domains() or self.work.driver.asks_agent) then
    rank.has_left = true
    self.send { kind = "left", rank = rank.rank }
  end
end

---@param rank jobrun.LocalRank
function Attempt:announce_cut_short(rank)
  if not rank.was_cut_short and self:has_other_domains() then
    rank.was_cut_short = true
    self.send { kind = "left", rank = rank.rank, only_hook = true }
  end
end

---@param number integer
---@return jobrun.LocalRank? rank Nil if it is another agent's.
function Attempt:rank(number)
  return self.ranks[number - self.work.assignment.first + 1]
end

---A scheduler's signal may catch a program that is just exiting, or its wrapper. The others are still saving.
---@private
---@param rank jobrun.LocalRank
---@param stop_signal? integer
---@return boolean
function Attempt:may_have_died_of_stop(rank, stop_signal)
  if not self.is_stopping or not self.work.driver.asks_agent then
    return false
  end
  return not rank.exit or rank.exit.signal == stop_signal
end

---@private
function Attempt:read_control()
  local state = self.control:read()
  local culprit = state.first_failed and self:rank(state.first_failed)
  if culprit and not culprit.was_killed and not self:may_have_died_of_stop(culprit, state.stop_signal) then
    self:announce_failure(culprit)
  end
  -- Once we are ending them, the ranks pass our own TERM back as a request.
  if state.stop_signal and not self.is_stopping and not state.interrupted then
    ending.stop(self, { signal = state.stop_signal })
  end
  if state.overdue > self.overdue then
    self.overdue = state.overdue
    self.send { kind = "overdue" }
  end
end

---A fork of the preloading Python takes a rank's place. A signal that was sent just then has missed it.
---@private
---@param rank jobrun.LocalRank
function Attempt:follow_fork(rank)
  local pid = self.processes:pid(rank.rank)
  if pid ~= rank.pid and rank.was_signalled then
    self.processes:signal(rank.rank, rank.was_killed and SIGNALS.KILL or SIGNALS.TERM)
  end
  rank.pid = pid
end

---@private
function Attempt:take_news()
  if self.work.launched and self.work.launched.preloader then
    for _, rank in ipairs(self.ranks) do
      self:follow_fork(rank)
    end
  end
  if self:has_other_domains() then
    for _, rank in ipairs(self.ranks) do
      local cell = not rank.exit and self.control:rank(rank.rank)
      if cell and cell.was_cut_short then
        self:announce_cut_short(rank)
      end
      if cell and cell.ended then
        self:announce_leaving(rank)
      end
    end
  end
  self:read_control()
end

---@private
---@param rank jobrun.LocalRank
---@param exit jobrun.ProcessEvent
function Attempt:take_exit(rank, exit)
  rank.exit, rank.exited_at, self.alive = exit, system.clock(), self.alive - 1
  if exit.code ~= 0 then
    self.work.driver.after_bad_exit(self, rank)
  end
  -- Until the job is ending, the others hear of a failure as such.
  if exit.code == 0 or self.is_ending then
    self:announce_leaving(rank)
  end
  self:read_control()
  if self.alive == 0 then
    self:close()
  elseif self:has_timer "survivors" then
    ending.watch_for_survivors(self)
  end
end

---@private
---@param rank jobrun.LocalRank
---@param exit jobrun.ProcessEvent
function Attempt:take_exit_of_first_process(rank, exit)
  self:follow_fork(rank)
  if self.work.driver.asks_agent and (self.is_ending or self.is_stopping) then
    return program_signals.await_rest(self, rank, exit, function()
      self:take_exit(rank, exit)
    end)
  end
  self:take_exit(rank, exit)
end

---Once no rank is left that can be waited for.
---@param problem? string
function Attempt:close(problem)
  self.phase = "closing"
  orphans.note_attempt(self, false)
  for _, subscription in ipairs(self.subscriptions) do
    subscription:cancel()
  end
  for _, timer in pairs(self.timers) do
    timer:cancel()
  end
  for answer in pairs(self.surveys) do
    answer()
  end
  for _, listener in ipairs(self.listeners) do
    loop.close(listener)
  end
  if self.inspector then
    self.inspector:close()
  end
  if self.server then
    self.server:close()
  end
  report_end(self, self.children, problem)
end

---@private
---@param order table
function Attempt:obey_while_preparing(order)
  if order.kind ~= "go" then
    table.insert(self.early_orders, order)
  end
  if self.preparation then
    self.preparation:obey(order)
  end
end

---@param order table
function Attempt:obey(order)
  if order.kind == "signal" and not self:is_running() then
    -- Kept for later, it would kill ranks that have no handlers yet.
    return
  elseif order.kind == "kill" or order.kind == "abandon" then
    self:give_up_on_disk_after(0)
  elseif order.kind == "stop" then
    self:give_up_on_disk_after(self.work.launch.grace)
  end
  if self.phase == "preparing" then
    self:obey_while_preparing(order)
  elseif self.phase == "starting" then
    table.insert(self.early_orders, order)
  elseif self.phase == "running" then
    orders[order.kind](self, order)
  elseif order.kind == "survey" then
    rank_states.answer_after_exits(self, order)
  end
end

---@private
function Attempt:subscribe()
  local id = self.processes:id()
  self.subscriptions = {
    loop.subscribe("news", function()
      self:take_news()
    end),
    loop.subscribe("slow_disk", function()
      disk_watch.check(self)
    end),
    loop.subscribe("traceback", function(event)
      if event.owner == id then
        self:rank(event.number).traceback_at = system.clock()
      end
    end),
    loop.subscribe("exit", function(event)
      if event.owner == id then
        self:take_exit_of_first_process(assert(self:rank(event.number)), event)
      end
    end),
  }
end

---@return jobrun.ProgramServer
function Attempt:program_server()
  self.server = self.server or program_server.new(self)
  return self.server
end

---Once the ranks are forked.
function Attempt:watch_ranks()
  local work = self.work
  self.phase = "running"
  self:subscribe()
  if work.launched and work.assignment.first == 0 and (work.launch.progress_timeout or 0) > 0 then
    progress_watch(self)
  end
  for _, order in ipairs(self.early_orders) do
    self:obey(order)
  end
end

---@param start jobrun.Start
---@param work jobrun.Work
---@param children table<integer, true> By pid: the agent's own.
---@param send fun(message: table)
---@return jobrun.Attempt
function attempt.new(start, work, children, send)
  local assignment, ranks = work.assignment, {}
  for index = 1, assignment.count do
    ranks[index] = work.output_of(assignment.first + index - 1)
  end
  local self = { id = start.attempt, phase = "preparing", start_order = start, work = work, children = children }
  self.send, self.ranks, self.alive, self.overdue = send, ranks, #ranks, 0
  self.early_orders, self.timers, self.subscriptions, self.surveys, self.pauses = {}, {}, {}, {}, {}
  self.exit_infos, self.listeners, self.paused_at = {}, {}, -math.huge
  return setmetatable(self, Attempt)
end

return attempt
