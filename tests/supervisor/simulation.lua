-- Drives the real coordinator with simulated agents, whose messages are delayed and dropped, and whose ranks and nodes
-- fail at random. Half the jobs are elastic: nodes join, leave and wait as spares.
-- `jobrun tests/supervisor/simulation.lua last_seed=100000` runs more seeds.
local folder = debug.getinfo(1, "S").source:match("^@(.*/)") or "./"
package.path = ("%s?.lua;%s../support/?.lua;%s"):format(folder, folder, package.path)

local job = require "simulated_job"
local messages = require "jobrun.internal.wire.messages"
local new_agent = require "simulated_agent"
local timers = require "jobrun.internal.loop.timers"

local COORDINATOR = "jobrun.internal.supervisor.coordinator"
local MOST_SPARES = 10
local LONGEST_DELAY, HEARTBEAT_TIMEOUT, LONGEST_JOB = 0.05, 15, 3000

local World = {}
World.__index = World

function World.between(_, least, most)
  return least + (most - least) * math.random()
end

function World.chance(_, probability)
  return math.random() < probability
end

function World:after(seconds, action)
  self.timers:add(self.now + seconds, action)
end

function World:check(is_right, format, ...)
  if not is_right then
    error(("seed %d, at %.3f s: %s"):format(self.seed, self.now, format:format(...)), 0)
  end
end

function World:count(what)
  self.tally[what] = (self.tally[what] or 0) + 1
end

-- The network. A link keeps the order of messages, as TCP does, and drops them all once it is cut.

local Link = {}
Link.__index = Link

function Link:carry(direction, deliver)
  local world = self.world
  local delay = self.index == 0 and 0 or world:between(0, LONGEST_DELAY)
  self.free_at[direction] = math.max(self.free_at[direction] or 0, world.now + delay)
  world.timers:add(self.free_at[direction], function()
    if not self.is_cut then
      deliver()
    end
  end)
end

function Link:to_coordinator(message)
  self.world:check(messages.is_declared("coordinator", message), "an undeclared %s", message.kind)
  self:carry("up", function()
    self.world:feed(message)
  end)
end

function Link:to_agent(order)
  self:carry("down", function()
    if self.agent.is_alive then
      self.agent:obey(order)
    end
  end)
end

function Link:lose()
  local world = self.world
  if world.links[self.index] == self then
    world.links[self.index] = nil
    world:feed { kind = "lost", origin = self.index, reason = "gone" }
  end
end

function Link:close()
  self:carry("up", function()
    self:lose()
  end)
end

---Each side finds out by its own heartbeat.
function Link:cut()
  if self.is_cut then
    return
  end
  self.is_cut = true
  self.world:after(self.world:between(1, 1.2) * HEARTBEAT_TIMEOUT, function()
    self:lose()
  end)
  self.world:after(self.world:between(1, 1.2) * HEARTBEAT_TIMEOUT, function()
    self.agent:lose_leader()
  end)
end

function World:link(agent, index)
  agent.index = index
  agent.link = setmetatable({ world = self, agent = agent, index = index, free_at = {} }, Link)
  self.links[agent.index] = agent.link
end

function World:connect(agent)
  self:after(self:between(0, 3), function()
    if agent.is_alive and not self.is_dismissed then
      self:feed { kind = "join", ticket = agent, member = { hello = job.hello(agent.wanted, self.ranks) } }
    end
  end)
end

-- What the ranks do, and what truly happened to them.

function World:write_script(layout)
  local world_size = #layout * self.ranks
  local script = { ranks = {}, failures = {}, fails_at = {}, world_size = world_size, places = {} }
  for number, entry in ipairs(layout) do
    script.places[entry.agent] = number - 1
  end
  script.seconds = self:between(0, 20)
  if world_size > 1 and self:chance(0.2) and (self.stall_timeout or not self.runs_programs) then
    script.hung = math.random(world_size) - 1
  elseif self:chance(0.7) then
    local first = self:between(0, script.seconds)
    for _ = 1, math.random(3) do
      script.fails_at[math.random(world_size) - 1] = first + self:between(0, 0.5)
    end
  end
  return script
end

function World:act_out(script, rank)
  local agent, attempt = rank.agent, rank.attempt
  if script.hung then
    if rank.rank ~= script.hung and not self.runs_programs then
      agent:later(attempt, self:between(25, 26), function()
        agent:fail(attempt, rank, "timeout")
      end)
    end
  elseif script.fails_at[rank.rank] then
    agent:later(attempt, script.fails_at[rank.rank], function()
      agent:fail(attempt, rank, "own")
    end)
  else
    agent:later(attempt, script.seconds + self:between(0, 1), function()
      if not rank.failed_at then
        agent:exit(attempt, rank, { code = 0 })
      end
    end)
  end
end

function World:note_failure(id, rank, how)
  local script = self.scripts[id]
  if how == "secondary" and self.runs_programs then
    return
  end
  table.insert(script.failures, rank)
  for number = 0, script.world_size - 1 do
    local peer = script.ranks[number]
    if how == "own" and peer and self:chance(0.3) then
      peer.agent:later(peer.attempt, self:between(0, 0.3), function()
        peer.agent:fail(peer.attempt, peer, "secondary")
      end)
    end
  end
end

---Nothing can tell the order of two things that happen within the network's delay, so such attempts are passed over.
function World:check_blame(script, result)
  local first, second, loss = script.failures[1], script.failures[2], script.first_loss
  local blamed = result.cause and result.cause.rank
  if script.first_unfit or script.is_stopped and result.state == "succeeded" then
    return
  elseif loss and not (first and first.failed_at <= loss.at) then
    local is_hang = script.hung and result.cause.kind == "timeout"
    self:check(is_hang or blamed == loss.place * self.ranks, "node %d was lost first; blamed: %s", loss.place, blamed)
    return self:count "lost nodes blamed"
  elseif script.hung then
    if not loss and not script.is_disturbed and not script.is_stopped and not self.was_stopped then
      self:check(blamed == script.hung, "rank %d hung; blamed: %s", script.hung, blamed)
      self:count "hangs blamed"
    end
  elseif first and first.announced_at and script.heard_done[first.origin] then
    local is_clear = not second or second.failed_at > first.failed_at + LONGEST_DELAY
    if is_clear and not (loss and loss.at <= first.announced_at + LONGEST_DELAY) then
      self:check(blamed == first.rank, "rank %d failed first; blamed: %s", first.rank, blamed)
      self:count "failures blamed"
    end
  end
end

function World:check_success(script)
  for number = 0, script.world_size - 1 do
    local info = script.ranks[number] and script.ranks[number].info
    self:check(info and info.code == 0, "the run succeeded, and rank %d did not", number)
    self:check(not script.ranks[number].stopped_early, "the run succeeded, and rank %d was only stopped", number)
  end
end

---Against the last attempt's.
function World:check_lineup(layout)
  local size, before, lineup, last_place = #layout, self.lineup or {}, {}, -1
  self:check(size >= (self.least or self.size) and size <= self.size, "an attempt has %d nodes", size)
  local usable = 0
  for _, link in pairs(self.links) do
    usable = usable + (link.is_leaving and 0 or 1)
  end
  self:check(size == math.min(usable, self.size), "an attempt has %d nodes, and %d are there", size, usable)
  for place, entry in ipairs(layout) do
    local link = self.links[entry.agent]
    self:check(not link.is_leaving, "a node that has left runs ranks")
    lineup[link] = place
    if before[link] then
      self:check(before[link] > last_place, "the survivors have changed their order")
      self:check(before[link] == place or size < self.last_size, "a spare has not taken the place that was free")
      last_place = before[link]
    elseif self.lineup and self.least then
      self:count(place <= self.last_size and "places taken" or "arrivals")
    end
  end
  if self.lineup and size < self.last_size then
    self:count "smaller attempts"
  end
  self.lineup, self.last_size = lineup, size
end

-- The leader's loop.

local FOR_AGENTS = {}
for kind in pairs(messages.readers.agent) do
  FOR_AGENTS[kind] = true
end

function World:carry_out(order)
  if order.kind == "start" then
    self:check(not self.has_heard_stop, "an attempt started after a stop")
    local counted = order.counted_restarts
    self:check(counted <= self.max_restarts or self.outlasts_losses, "restart %d is one too many", counted)
    self:check(counted == self.failures, "%d restarts are counted after %d failures", counted, self.failures)
    self:check_lineup(order.layout)
    self.script = self:write_script(order.layout)
    self.script.heard_done, self.scripts[order.attempt] = {}, self.script
    self:count "attempts"
  elseif order.kind == "ended" then
    self:check_blame(self.script, order.result)
    self.last_script, self.script = self.script, nil
    self.failures = self.failures + (order.result.state == "failed" and 1 or 0)
  elseif order.kind == "stop" then
    self.script.is_stopped = true
    self.has_heard_stop = self.has_heard_stop or not order.only_attempt
  elseif order.kind == "farewell" and order.to then
    self.links[order.to].is_leaving = true
    if order.code == 1 then
      self.failures = self.failures - (self.last_script.has_left_out and 0 or 1)
      self.last_script.has_left_out = true
    end
    self:count(order.code == 1 and "nodes left out" or "departures")
  elseif order.kind == "admit" then
    self:link(order.ticket, order.agent)
  elseif order.kind == "refuse" and not order.refusal.is_final then
    self:connect(order.ticket)
  elseif order.kind == "prepare" then
    self:after(self:between(0, 0.1), function()
      self:feed { kind = "prepared", start = job.start() }
    end)
  elseif order.kind == "conclude" then
    self:check(not self.result, "the run has two results")
    self.result = order.result
    if order.result.state == "succeeded" then
      self:check_success(self.last_script)
    end
    self:after(0, function()
      self:feed { kind = "dismiss", code = order.result.code }
    end)
  elseif order.kind == "dismissed" then
    self.is_dismissed = true
  end
  if FOR_AGENTS[order.kind] then
    self:check(messages.is_declared("agent", order), "an undeclared %s", order.kind)
    for index = order.to or 0, order.to or self.size + MOST_SPARES do
      if self.links[index] and (index > 0 or order.kind ~= "farewell") then
        self.links[index]:to_agent(order)
      end
    end
  end
end

function World:feed(event)
  local script = self.script
  local place = script and script.places[event.origin]
  if event.kind == "stop" then
    self.has_heard_stop = self.has_heard_stop or not event.only_attempt and (event.origin == 0 or not self.least)
  elseif place and event.kind == "done" then
    script.heard_done[event.origin] = true
    script.first_unfit = script.first_unfit or event.problem
  elseif place and event.kind == "lost" and not script.heard_done[event.origin] then
    script.first_loss = script.first_loss or { place = place, at = self.now }
  end
  for _, order in ipairs(self.coordinator:step(event, self.now)) do
    self:carry_out(order)
  end
end

function World:add_mishap()
  local index, draw = math.random(0, #self.agents), math.random()
  local agent = self.agents[index]
  if self.least and self:chance(0.3) then
    table.insert(self.agents, new_agent(self, -1))
    self.agents[#self.agents].is_unfit = self:chance(0.2)
    self:connect(self.agents[#self.agents])
  elseif not agent.is_alive then
    return
  elseif draw < 0.15 then
    self.was_stopped = true
    agent:take_signal(15)
  elseif draw < 0.3 then
    agent:suspend(self:between(0, 60))
  elseif draw < 0.4 then
    self:feed { kind = "inspect", ticket = 1, depth = "state" }
  elseif index > 0 and draw < 0.7 and agent.link then
    agent.link:cut()
  elseif index > 0 then
    agent:die()
    if self:chance(0.8) then
      self.agents[index] = new_agent(self, agent.wanted)
      self:connect(self.agents[index])
    end
  end
end

local function simulate(coordinator, seed, tally)
  math.randomseed(seed)
  local self = setmetatable({ seed = seed, tally = tally, now = 0, timers = timers.new(), scripts = {} }, World)
  self.size, self.ranks, self.max_restarts = math.random(6), math.random(3), math.random(0, 3)
  self.runs_programs, self.stall_timeout, self.grace = self:chance(0.5), self:chance(0.5) and 10, 10
  self.agents, self.links, self.failures = {}, {}, 0
  self.least = self.size > 1 and self:chance(0.5) and math.random(self.size) or nil
  self.outlasts_losses = self.least and self.max_restarts == 0
  self.coordinator = coordinator.new(job.shape(self.size, self.least), job.hello(0, self.ranks))
  for index = 0, (self.least and math.random(self.least, self.size + 2) or self.size) - 1 do
    self.agents[index] = new_agent(self, index > 0 and self.least and self:chance(0.5) and -1 or index)
    if index == 0 then
      self:link(self.agents[0], 0)
    else
      self:connect(self.agents[index])
    end
  end
  for _ = 1, math.random(0, self.least and 6 or 3) do
    self:after(self:between(0, 40), function()
      self:add_mishap()
    end)
  end
  local settings = { max_restarts = self.max_restarts, stall_timeout = self.stall_timeout, grace = self.grace }
  settings.join_timeout = 60
  local policy = job.policy(self.ranks, settings)
  policy.outlasts_losses, policy.may_restart = self.outlasts_losses, policy.may_restart or self.least ~= nil
  self:feed { kind = "run", policy = policy }
  while not self.is_dismissed do
    local deadline = self.coordinator:deadline()
    local next_at = math.min(self.timers:next_at(), deadline)
    self:check(next_at < LONGEST_JOB, "the job never ends")
    self.now = next_at
    if deadline == next_at then
      self:feed { kind = "tick" }
    else
      self.timers:run_due(next_at)
    end
  end
  self:check(not self.agents[0].attempt, "the job has ended, and the leader's ranks have not")
  self:count(self.result.state)
end

---The coordinator with one piece of one file replaced, to show that the checks can fail.
local function with_bug(bug)
  local path = ("%s../../lua/%s/%s.lua"):format(folder, COORDINATOR:gsub("%.", "/"), bug.file)
  local source = assert(io.open(path)):read "a"
  local first, last = source:find(bug.old, 1, true)
  assert(first, "the code to replace is gone")
  local name = bug.file == "init" and COORDINATOR or COORDINATOR .. "." .. bug.file
  for loaded in pairs(package.loaded) do
    if loaded:find(COORDINATOR, 1, true) then
      package.loaded[loaded] = nil
    end
  end
  package.preload[name] = assert(load(source:sub(1, first - 1) .. bug.new .. source:sub(last + 1)))
  return require(COORDINATOR)
end

local function run(ctx)
  local opt, tally = ctx.opt, {}
  local coordinator = opt.bug.file == "" and require(COORDINATOR) or with_bug(opt.bug)
  for seed = opt.first_seed + ctx.rank, opt.last_seed, ctx.world_size do
    simulate(coordinator, seed, tally)
  end
  ctx:save_result({ tally }, nil, "tally")
end

return { first_seed = 1, last_seed = 500, bug = { file = "", old = "", new = "" }, hooks = { run = run } }
