-- A stand-in for one supervisor's agent and its ranks, in simulated time.
local Agent = {}
Agent.__index = Agent

local SECONDS_TO_DIE = 3

function Agent:send(message)
  message.origin = self.index
  if self.link then
    self.link:to_coordinator(message)
  end
end

---Only while this process lives, and that attempt is its current one.
function Agent:later(attempt, seconds, action)
  self.world:after(seconds, function()
    if self.is_alive and self.attempt == attempt then
      action()
    end
  end)
end

function Agent:has_ranks()
  return self.attempt ~= nil or self.survivors > 0
end

function Agent:announce(attempt, rank, fields)
  fields.kind, fields.attempt, fields.rank = "failed", attempt.id, rank.rank
  rank.announced_at = self.world.now
  self:send(fields)
end

function Agent:finish(attempt)
  local world, infos, survivors = self.world, {}, {}
  for index, rank in ipairs(attempt.ranks) do
    infos[index] = rank.info or { code = 137, signal = 9, was_signalled = true, was_killed = true }
    infos[index].rank, infos[index].pid = rank.rank, 1
    infos[index].age = world.now - (rank.failed_at or rank.ended_at or world.now)
    if not rank.info then
      table.insert(survivors, { pid = 1, rank = rank.rank })
    end
  end
  self.attempt, self.survivors = nil, #survivors
  self:send { kind = "done", attempt = attempt.id, ranks = infos, survivors = survivors, log_errors = {} }
  if self.survivors > 0 and world:chance(0.7) then
    self:later(nil, world:between(0, 40), function()
      self.survivors = 0
      self:send { kind = "idle" }
      self:rejoin()
    end)
  end
  self:rejoin()
end

function Agent:exit(attempt, rank, info)
  if rank.info then
    return
  end
  rank.info, rank.ended_at, attempt.alive = info, self.world.now, attempt.alive - 1
  if info.code == 0 or attempt.is_ending then
    self:send { kind = "left", attempt = attempt.id, rank = rank.rank }
  end
  if attempt.alive == 0 then
    self:finish(attempt)
  end
end

---A Lua rank reports at once. A program prints a traceback, and is noticed only when it exits.
function Agent:fail(attempt, rank, how)
  local world = self.world
  if rank.info or rank.failed_at or attempt.is_ending then
    return
  end
  rank.failed_at = world.now
  world:note_failure(attempt.id, rank, how)
  if world.runs_programs then
    local suspicion = how == "secondary" and "secondary" or "own"
    return self:later(attempt, world:between(0, how == "secondary" and 0.05 or 1.5), function()
      if not rank.info then
        self:announce(attempt, rank, { age = 0, failure_kind = "exit", is_secondary = how == "secondary" })
        self:exit(attempt, rank, { code = 1, failure_kind = "error", suspicion = suspicion })
      end
    end)
  end
  local kind, code = how == "timeout" and "timeout" or "error", how == "timeout" and 124 or 1
  self:later(attempt, world:between(0, 0.2), function()
    self:announce(attempt, rank, { age = world.now - rank.failed_at, failure_kind = kind })
    self:later(attempt, world:between(0, 1), function()
      local info = { code = code, reported_code = code, report = how, failure_kind = kind }
      if how == "timeout" then
        info.waiting_in, info.awaited = "barrier()", { attempt.script.hung }
      end
      self:exit(attempt, rank, info)
    end)
  end)
end

function Agent:end_ranks(attempt, patience)
  if attempt.is_ending then
    return
  end
  attempt.is_ending = true
  local world = self.world
  for _, rank in ipairs(attempt.ranks) do
    local exits_by_itself = rank.failed_at and (not world.runs_programs or world.now - rank.failed_at < (patience or 0))
    if not exits_by_itself and not world:chance(0.02) then
      self:later(attempt, world:between(0, 2), function()
        self:exit(attempt, rank, { code = 143, signal = 15, was_signalled = true, failure_kind = "signal" })
      end)
    end
  end
  self:later(attempt, world.grace + SECONDS_TO_DIE, function()
    self:finish(attempt)
  end)
end

function Agent:start(order)
  local world = self.world
  local place = world.scripts[order.attempt].places[self.index]
  if not place then
    return
  elseif self.is_unfit then
    return self:send {
      kind = "done",
      attempt = order.attempt,
      problem = "unfit",
      ranks = {},
      survivors = {},
      log_errors = {},
    }
  end
  world:check(not self:has_ranks(), "node %d runs two attempts at once", self.index)
  local attempt = { id = order.attempt, ranks = {}, alive = world.ranks, began = world.now }
  self.attempt, attempt.script = attempt, world.scripts[order.attempt]
  for index = 1, world.ranks do
    local rank = { rank = place * world.ranks + index - 1, agent = self, origin = self.index, attempt = attempt }
    attempt.ranks[index], attempt.script.ranks[rank.rank] = rank, rank
    world:act_out(attempt.script, rank)
  end
  if self.stop_signal then
    self:stop(self.stop_signal)
  end
end

function Agent:stop(signal, at_once, only_attempt)
  local attempt = self.attempt
  self.stop_signal = self.stop_signal or not only_attempt and signal or nil
  if not attempt then
    return
  end
  at_once = at_once or self.world:chance(0.5)
  if not attempt.is_stopping or not only_attempt and not attempt.has_told_of_signal then
    attempt.is_stopping, attempt.has_told_of_signal = true, not only_attempt
    self:send { kind = "stop", attempt = attempt.id, signal = signal, at_once = at_once, only_attempt = only_attempt }
  end
  self:later(attempt, at_once and 0 or self.world:between(0, self.world.grace), function()
    for _, rank in ipairs(attempt.ranks) do
      if not at_once and not rank.failed_at and not rank.info then
        rank.stopped_early = true
        self:exit(attempt, rank, { code = 0 })
      end
    end
    self:end_ranks(attempt)
  end)
end

function Agent:take_signal(signal)
  if not self.attempt then
    self:send { kind = "stop", signal = signal }
  end
  self:stop(signal)
end

function Agent:suspend(seconds)
  local attempt = self.attempt
  if attempt then
    self:send { kind = "paused", attempt = attempt.id, is_paused = true }
    self:later(attempt, seconds, function()
      self:send { kind = "paused", attempt = attempt.id, is_paused = false }
    end)
  end
end

function Agent:answer(attempt, order)
  local world, hung, states = self.world, attempt.script.hung, {}
  if world:chance(0.1) then
    attempt.script.is_disturbed = true
    return
  end
  for index, rank in ipairs(attempt.ranks) do
    states[index] = { rank = rank.rank, state = "running" }
    if hung and rank.rank ~= hung then
      states[index] = { rank = rank.rank, state = "waiting", waiting_in = "barrier()", awaited = { hung }, waited = 1 }
    end
  end
  local silence = hung and world.now - attempt.began or 0
  self:send { kind = "surveyed", attempt = attempt.id, id = order.id, ranks = states, silence = silence, awaited = {} }
end

function Agent:obey(order)
  local attempt = self.attempt
  if order.kind == "start" then
    self:start(order)
  elseif order.kind == "stop" and (not order.only_attempt or attempt and attempt.id == order.attempt) then
    self:stop(order.signal, order.at_once, order.only_attempt)
  elseif order.kind == "farewell" then
    self:die()
  elseif not attempt or attempt.id ~= order.attempt then
    return
  elseif order.kind == "end" or order.kind == "kill" then
    self:end_ranks(attempt, order.patience)
  elseif order.kind == "survey" then
    self:answer(attempt, order)
  end
end

---As a follower does: only when its ranks are gone.
function Agent:rejoin()
  if self.is_alive and not self.link and not self:has_ranks() and not self.stop_signal then
    self.world:connect(self)
  end
end

function Agent:lose_leader()
  self.link = nil
  if self.attempt then
    self:end_ranks(self.attempt)
  end
  self:rejoin()
end

function Agent:die()
  self.is_alive, self.attempt, self.survivors = false, nil, 0
  if self.link then
    self.link:close()
  end
end

---`wanted` is its index, or -1 for any.
return function(world, wanted)
  return setmetatable({ world = world, wanted = wanted, is_alive = true, survivors = 0 }, Agent)
end
