-- This supervisor's ranks in one attempt. It carries out the conductor's orders, and tells it what
-- happens; docs/architecture.md has the exchange.
local board = require "jobrun.internal.c.control"
local events = require "jobrun.internal.loop"
local lazy = require "jobrun.internal.base.lazy"
local supervisor = require "jobrun.internal.c.supervisor"
local system = require "jobrun.internal.c.system"

local exit_info = lazy "jobrun.internal.agent.exit_info"
local oom = lazy "jobrun.internal.platform.oom"
local rank_states = lazy "jobrun.internal.agent.rank_states"
local stderr_tail = lazy "jobrun.internal.report.stderr_tail"

local SIGNALS = supervisor.signals
-- A Lua rank that is stuck in C or in a coroutine can't hear an interrupt.
local DEAF_SECONDS = 2
-- How long a program that has just printed a traceback may take to exit by itself.
local LAST_WORDS_SECONDS = 10

---What the ranks are to do.
---@class jobrun.Work
---@field launch table
---@field log_dir? string
---@field outlives_stop? boolean It runs even after a request to stop.
---@field runs_programs boolean They get signals, where Lua ranks read the board.
---@field member fun(rank: integer): jobrun.Member
---@field enter fun(rank: integer): integer

---@class jobrun.LocalRank: jobrun.Member
---@field exit? jobrun.Event
---@field exited_at? number
---@field traceback_at? number
---@field was_signalled? boolean
---@field was_spared? boolean
---@field was_killed? boolean
---@field was_deaf? boolean It was killed before it came to teardown.
---@field was_hurried? boolean A second Ctrl-C killed it before its hooks were done.
---@field was_announced? boolean
---@field was_cut_short? boolean The other nodes were told so.
---@field has_left? boolean The other nodes were told that it takes no further part.

---@class jobrun.Group
---@field work jobrun.Work
---@field place jobrun.Placement
---@field ranks jobrun.LocalRank[]
---@field send fun(message: table)
---@field alive integer
---@field is_over boolean
---@field is_suspended boolean
---@field resumed_at number
---@field before_closing table<function, boolean?> What must still be done with the board.
---@field private timers table<string, jobrun.Timer>
---@field private overdue integer
---@field private is_ending? boolean
---@field private is_stopping? boolean
---@field private has_seen_ctrl_c? boolean
---@field private grace_ran_out? boolean
---@field private memory_kills? integer
local Group = {}
Group.__index = Group

---@param name string Each is set once.
---@param seconds number
---@param action fun()
function Group:after(name, seconds, action)
  self.timers[name] = self.timers[name] or events.after(seconds, action)
end

---@param is_wanted? fun(rank: jobrun.LocalRank): any
---@return boolean any
function Group:kill(is_wanted)
  local any = false
  self.is_ending = true
  board.interrupt()
  for _, rank in ipairs(self.ranks) do
    if not rank.exit and (not is_wanted or is_wanted(rank)) then
      rank.was_signalled, rank.was_killed, any = true, true, true
      supervisor.signal(rank.rank, SIGNALS.KILL)
    end
  end
  return any
end

---For a second Ctrl-C.
---@private
function Group:hurry()
  self:kill(function(rank)
    rank.was_hurried = not self.work.runs_programs and not board.rank(rank.rank).ended
    return true
  end)
end

---@private
function Group:start_grace()
  self:after("grace", self.work.launch.grace, function()
    self.grace_ran_out = self:kill()
  end)
end

---A program gets the signal. A Lua rank leaves its hook, and the programs that it runs get TERM.
---@private
---@param rank jobrun.LocalRank
---@param signal integer
function Group:interrupt(rank, signal)
  if rank.exit or rank.was_signalled or board.rank(rank.rank).closing then
    return
  end
  if not self.work.runs_programs then
    -- Held meanwhile, or a program that its teardown has just started would get the TERM too.
    supervisor.signal(rank.rank, SIGNALS.STOP)
    if board.rank(rank.rank).closing then
      return supervisor.signal(rank.rank, SIGNALS.CONT)
    end
    supervisor.signal(rank.rank, SIGNALS.INTERRUPT)
  end
  rank.was_signalled = true
  supervisor.signal(rank.rank, self.work.runs_programs and signal or SIGNALS.TERM, true)
  supervisor.signal(rank.rank, SIGNALS.CONT, true)
end

---A rank that is taking leave of MPI waits for the others' teardown. That is in vain once one of
---them has come to harm, which may happen at any time.
---@private
function Group:watch_for_deaf_ranks()
  self.timers.deaf = events.after(DEAF_SECONDS, function()
    local culprit, is_orderly = board.read().first_failed, board.is_orderly()
    self:kill(function(rank)
      local cell = board.rank(rank.rank)
      local is_leaving = cell.ended and is_orderly
      if cell.closing or is_leaving or rank.rank == culprit and not cell.report then
        return false
      end
      rank.was_deaf = not cell.ended
      return true
    end)
    self:watch_for_deaf_ranks()
  end)
end

---@param signal integer
---@param patience? number A traceback this recent earns its rank time to finish.
function Group:end_ranks(signal, patience)
  if self.is_ending then
    return
  end
  self.is_ending = true
  board.interrupt()
  self:start_grace()
  for _, rank in ipairs(self.ranks) do
    if rank.exit then
      self:announce_leaving(rank)
    end
    rank.was_spared = patience and rank.traceback_at and system.clock() - rank.traceback_at < patience
    if rank.was_spared then
      self:after("spare " .. rank.rank, math.min(LAST_WORDS_SECONDS, self.work.launch.grace / 2), function()
        self:interrupt(rank, signal)
      end)
    else
      self:interrupt(rank, signal)
    end
  end
  if not self.work.runs_programs then
    self:watch_for_deaf_ranks()
  end
end

---@private
---@param signal integer
---@param at_once? boolean Another node's ranks will not stop by themselves.
function Group:stop(signal, at_once)
  events.stop_signal = events.stop_signal or signal
  board.request_stop(signal)
  self:start_grace()
  at_once = at_once or not board.read().polls_for_stop
  if not self.is_stopping then
    self.is_stopping = true
    self.send { kind = "stop", signal = signal, at_once = at_once }
  end
  if at_once then
    self:end_ranks(signal)
  end
end

---@private
---@param rank jobrun.LocalRank
function Group:announce_failure(rank)
  if rank.was_announced then
    return
  end
  rank.was_announced = true
  local cell = board.rank(rank.rank)
  self.send {
    kind = "failed",
    rank = rank.rank,
    age = cell.failed_at and system.clock() - cell.failed_at or 0,
    reported_code = cell.reported_code,
    is_secondary = self.work.runs_programs and stderr_tail.of(rank.rank).is_secondary,
  }
end

---@private
---@param rank jobrun.LocalRank
function Group:announce_leaving(rank)
  if not rank.has_left and self.place.domain_size < self.place.world_size then
    rank.has_left = true
    self.send { kind = "left", rank = rank.rank }
  end
end

---@private
---@param rank jobrun.LocalRank
function Group:announce_cut_short(rank)
  if not rank.was_cut_short and self.place.domain_size < self.place.world_size then
    rank.was_cut_short = true
    self.send { kind = "left", rank = rank.rank, only_hook = true }
  end
end

---Tells the other nodes what a rank has put on the board, and they must know.
---@private
---@param rank jobrun.LocalRank
function Group:pass_on_news(rank)
  local cell = board.rank(rank.rank)
  if cell.was_cut_short then
    self:announce_cut_short(rank)
  end
  if cell.ended then
    self:announce_leaving(rank)
  end
end

---@private
function Group:read_board()
  local state = board.read()
  local culprit = state.first_failed and self.ranks[state.first_failed - self.place.first + 1]
  if culprit and not culprit.was_killed then
    self:announce_failure(culprit)
  end
  -- Once we are ending them, the ranks pass our own TERM back as a request.
  if state.stop_signal and not self.is_stopping and not state.interrupted then
    self:stop(state.stop_signal)
  end
  if state.overdue > self.overdue then
    self.overdue = state.overdue
    self.send { kind = "overdue" }
  end
end

---@private
---@param event jobrun.Event
function Group:take_signal(event)
  local number, programs = event.number, self.work.runs_programs
  -- Schedulers signal every process, so only the front's copies count as key presses.
  local is_ctrl_c = number == SIGNALS.INT and event.from_front
  if number == SIGNALS.KILL then
    self:kill()
    self.send { kind = "orphaned" }
  elseif is_ctrl_c and self.has_seen_ctrl_c then
    self:hurry()
    self.send { kind = "kill" }
  elseif event.asks_to_stop or (number == SIGNALS[self.work.launch.stop_signal] and not programs) then
    self.has_seen_ctrl_c = self.has_seen_ctrl_c or is_ctrl_c
    self:stop(number)
  elseif number == SIGNALS.TSTP or number == SIGNALS.CONT then
    self.is_suspended, self.resumed_at = number == SIGNALS.TSTP, system.clock()
    for _, rank in ipairs(self.ranks) do
      supervisor.signal(rank.rank, self.is_suspended and SIGNALS.STOP or number, true)
    end
  elseif programs and event.from_front then
    for _, rank in ipairs(self.ranks) do
      supervisor.signal(rank.rank, number)
    end
  end
end

---@private
---@param problem? string
function Group:close(problem)
  for action in pairs(self.before_closing) do
    action()
  end
  local outcomes = {}
  for index, rank in ipairs(self.ranks) do
    local exit = rank.exit
    outcomes[index] = exit
      and (
        exit.code == 0 and { rank = rank.rank, pid = rank.pid, code = 0, age = system.clock() - rank.exited_at }
        or exit_info.of(rank, self.work, self.memory_kills)
      )
  end
  local all_ended, log_errors = supervisor.close()
  board.destroy()
  for _, timer in pairs(self.timers) do
    timer.action = nil
  end
  self.is_over, events.listener = true, nil
  self.send {
    kind = "done",
    ranks = problem and {} or outcomes,
    problem = problem,
    grace_ran_out = self.grace_ran_out,
    left_processes = not all_ended,
    log_errors = log_errors,
  }
end

---@private
---@param event jobrun.Event
function Group:take_event(event)
  local rank = self.ranks[event.number - self.place.first + 1]
  if event.kind == "signal" then
    self:take_signal(event)
  elseif event.kind == "traceback" then
    rank.traceback_at = system.clock()
  elseif event.kind == "exit" then
    rank.exit, rank.exited_at, self.alive = event, system.clock(), self.alive - 1
    if event.code ~= 0 and self.is_ending and not self.work.runs_programs then
      board.mark_cut_short(rank.rank)
      self:announce_cut_short(rank)
    end
    -- Until the job is ending, the others hear of a failure as such.
    if event.code == 0 or self.is_ending then
      self:announce_leaving(rank)
    end
    if event.code ~= 0 and self.work.runs_programs and not rank.was_signalled and not self.is_stopping then
      self:announce_failure(rank)
    end
  elseif self.place.domain_size < self.place.world_size then
    for _, other in ipairs(self.ranks) do
      if not other.exit then
        self:pass_on_news(other)
      end
    end
  end
  self:read_board()
  if self.alive == 0 then
    self:close()
  end
end

---@param order table The conductor's.
function Group:obey(order)
  if self.is_over then
    return
  elseif order.kind == "end" then
    if order.rank then
      board.blame(order.rank)
    end
    board.mark_failed()
    self:end_ranks(SIGNALS.TERM, order.patience)
  elseif order.kind == "stop" then
    self:stop(order.signal, order.at_once)
  elseif order.kind == "kill" then
    self:hurry()
  elseif order.kind == "left" then
    for _, rank in ipairs(order.cut_short or {}) do
      board.mark_cut_short(rank)
    end
    for _, rank in ipairs(order.ranks) do
      board.mark_ended(rank)
    end
  elseif order.kind == "survey" then
    rank_states.take(self, order)
  end
end

---@param problem? string Why there is no board.
function Group:start(problem)
  if not problem then
    self.memory_kills = oom.kills()
    problem = supervisor.spawn(self.ranks, self.work.log_dir, self.work.enter)
    if problem then
      return self:close(problem)
    end
    events.listener = function(event)
      self:take_event(event)
    end
    return events.is_orphaned and self:take_signal { kind = "signal", number = SIGNALS.KILL }
  end
  self.is_over = true
  self.send { kind = "done", ranks = {}, problem = problem, log_errors = {} }
end

---@param work jobrun.Work
---@param place jobrun.Placement
---@param send fun(message: table) To the conductor.
---@return jobrun.Group
return function(work, place, send)
  local ranks = {}
  for index = 1, place.count do
    ranks[index] = work.member(place.first + index - 1)
  end
  local self =
    { work = work, place = place, send = send, ranks = ranks, alive = place.count, timers = {}, before_closing = {} }
  self.overdue, self.resumed_at, self.is_over, self.is_suspended = 0, 0, false, false
  return setmetatable(self, Group)
end
