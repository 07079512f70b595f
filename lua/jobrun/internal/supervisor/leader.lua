-- The leader's loop around the coordinator. It feeds it the events of the job, one at a time, sends its orders on to
-- the agents, and hands every order to its subscribers. A job on one node has one agent, and takes the same path.
local agent = require "jobrun.internal.agent"
local coordinator = require "jobrun.internal.supervisor.coordinator"
local lazy = require "jobrun.internal.base.lazy"
local log = require "jobrun.internal.base.log"
local loop = require "jobrun.internal.loop"
local subscribers = require "jobrun.internal.loop.subscribers"
local supervisor = require "jobrun.internal.c.supervisor"
local system = require "jobrun.internal.c.system"
local work = require "jobrun.internal.agent.work"

local follower_links = lazy "jobrun.internal.supervisor.follower_links"

local leaders = {}

---@param words string
---@return table<string, true>
local function set_of(words)
  local set = {}
  for word in words:gmatch("%S+") do
    set[word] = true
  end
  return set
end

local FOR_ALL_AGENTS = "start go end stop stop_at kill left pause survey gathered"
local FOR_OWN_AGENT = set_of(FOR_ALL_AGENTS .. " collected")
-- The last three are for their own terminals.
local FOR_FOLLOWERS = set_of(FOR_ALL_AGENTS .. " waiting result farewell")

---The coordinator's last order in a run.
---@class jobrun.Conclusion
---@field result jobrun.Result
---@field lacks_agents boolean So no further run can start.

---@class jobrun.Leader
---@field rendezvous? jobrun.Rendezvous Absent if the job has one agent.
---@field children table<integer, true> As in jobrun.AgentSetup.
---@field share? jobrun.Share If other runs go beside its own.
---@field package coordinator jobrun.Coordinator
---@field package agent jobrun.Agent
---@field package links? jobrun.FollowerLinks
---@field package subscribers jobrun.Subscribers
---@field package work_for? fun(start: jobrun.Start): jobrun.Work
---@field package tick? {at: number, timer: jobrun.Timer}
local Leader = {}
Leader.__index = Leader

---@param kind string Of an order.
---@param action fun(order: table)
---@return jobrun.Subscription
function Leader:subscribe(kind, action)
  return self.subscribers:add(kind, action)
end

---@private
---@param order table
function Leader:carry_out(order)
  if FOR_FOLLOWERS[order.kind] then
    self:tell_followers(order)
  end
  if FOR_OWN_AGENT[order.kind] then
    self.agent:obey(order)
  end
  self.subscribers:publish(order)
end

---@private
function Leader:schedule_tick()
  local at = self.coordinator:deadline()
  if self.tick and self.tick.at <= at or at == math.huge then
    return
  elseif self.tick then
    self.tick.timer:cancel()
  end
  local timer = loop.after(at - system.clock(), function()
    self.tick = nil
    self:feed { kind = "tick" }
  end)
  self.tick = { at = at, timer = timer }
end

---The coordinator hears it next, so that no step runs inside another, or inside a task.
---@param event table
function Leader:feed(event)
  local now = system.clock()
  loop.after(0, function()
    for _, order in ipairs(self.coordinator:step(event, now)) do
      self:carry_out(order)
    end
    self:schedule_tick()
  end)
end

---@return integer? signal The first that has asked the job to stop, on any node.
function Leader:stop_signal()
  return self.coordinator.stop_signal
end

---@return boolean is_idle Not even a rank that could not be killed is left.
function Leader:is_idle()
  return self.agent:is_idle()
end

---Among other runs, the lines say whose they are.
---@param lines string[]
---@param tone? "good"|"warning"|"bad"
function Leader:say(lines, tone)
  if not self.share then
    return log.say(lines, tone)
  end
  for _, line in ipairs(lines) do
    log.say({ ("%s: %s"):format(self.share.name, line) }, tone)
  end
end

---@param message table
function Leader:tell_followers(message)
  -- To them, a leader that was killed is a node that has vanished.
  if self.links and not loop.is_orphaned() then
    self.links:send(message)
  end
end

---In a task, as are the next three.
---@private
---@param event table
---@param kind string
---@return table order The first of that kind that follows.
function Leader:ask(event, kind)
  local answer
  local _ <close> = self:subscribe(kind, function(order)
    answer = answer or order
  end)
  self:feed(event)
  return loop.wait_until(function()
    return answer
  end)
end

---Waits until every agent is there.
---@param policy jobrun.Policy
---@return jobrun.Result result
function Leader:gather(policy)
  return self:ask({ kind = "gather", policy = policy }, "conclude").result
end

---Runs attempts until the coordinator has a result.
---@param policy jobrun.Policy
---@param prepare fun(order: table): table?, string? Readies the disk, and gives the rest of the order to start; or a problem.
---@param work_for fun(start: jobrun.Start): jobrun.Work For the leader's own agent.
---@return jobrun.Conclusion
function Leader:run(policy, prepare, work_for)
  self.work_for = work_for
  local _ <close> = self:subscribe("prepare", function(order)
    local start, problem = prepare(order)
    self:feed { kind = "prepared", start = start, problem = problem }
  end)
  return self:ask({ kind = "run", policy = policy }, "conclude")
end

---Lets the followers go.
---@param code integer
---@param reason? string
---@param tells_latecomers? boolean It waits a moment for those that have not come yet.
function Leader:dismiss(code, reason, tells_latecomers)
  if not loop.is_orphaned() then
    self:ask({ kind = "dismiss", code = code, reason = reason, tells_latecomers = tells_latecomers }, "dismissed")
  end
end

function Leader:__close()
  self.agent:close()
end

---@param shape table Its limits are added.
---@param own jobrun.Hello
---@param children table<integer, true>
---@return jobrun.Leader
local function new(shape, own, children)
  shape.max_ranks, shape.max_world_size = supervisor.max_ranks, supervisor.max_world_size
  local self = setmetatable({ coordinator = coordinator.new(shape, own), children = children }, Leader)
  self.subscribers = subscribers.new()
  self.agent = agent.new {
    index = 0,
    children = children,
    send = function(message)
      self:feed(message)
    end,
    work_for = function(start)
      return work.within(assert(self.work_for)(start), self.share)
    end,
  }
  self:subscribe("log", function(order)
    self:say(order.lines, order.tone)
  end)
  return self
end

---@param children table<integer, true> As in jobrun.AgentSetup.
---@param share? jobrun.Share
---@return jobrun.Leader closable It knows of no signal that came before it.
function leaders.alone(children, share)
  ---@type table Nobody reads the rest of a jobrun.Hello.
  local own = { host = system.host(), node = "", machine = "", ports = {} }
  local self = new({ size = 1, is_attached = false, where = "" }, own, children)
  self.share = share
  return self
end

---@param rendezvous jobrun.Rendezvous
---@param run jobrun.Run The first.
---@return jobrun.Leader closable
function leaders.of_several(rendezvous, run)
  local own = run.identity
  local shape = { size = own.size, least = own.least, started = own.started, where = rendezvous.where }
  shape.is_attached, shape.cause = own.attachment ~= nil, rendezvous.cause
  local self = new(shape, rendezvous.hello, rendezvous.children)
  self.rendezvous = rendezvous
  self.links = follower_links.serve(self, rendezvous, run.launch.heartbeat_timeout)
  -- The launcher may have died during the rendezvous.
  if loop.is_orphaned() then
    self:feed { kind = "orphaned", origin = 0 }
  end
  return self
end

return leaders
