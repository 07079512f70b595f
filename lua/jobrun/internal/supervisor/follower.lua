-- Any other supervisor of a job: joins the leader, and runs its part of each attempt.
local address = require "jobrun.internal.platform.address"
local agreement = require "jobrun.internal.supervisor.agreement"
local attempt = require "jobrun.internal.agent"
local events = require "jobrun.internal.loop"
local lazy = require "jobrun.internal.base.lazy"
local log = require "jobrun.internal.base.log"
local mirror = require "jobrun.internal.rundir.mirror"
local net = require "jobrun.internal.c.net"
local roster = require "jobrun.internal.plan.layout"
local system = require "jobrun.internal.c.system"
local user_error = require "jobrun.internal.base.user_error"
local visit = require "jobrun.internal.wire.connect"

local rank_command = lazy "jobrun.internal.plan.rank_command"
local yaml_reader = lazy "jobrun.internal.data.yaml_reader"

local follower = {}

local BAD_INPUT, TIMED_OUT = 2, 124
local FIRST_RETRY_SECONDS, LONGEST_RETRY_SECONDS = 0.001, 0.25
local FIRST_NOTICE_SECONDS, LONGEST_NOTICE_SECONDS = 2, 60

---@class jobrun.Doorstep
---@field address string
---@field port? integer
---@field token? string

---@class jobrun.Following
---@field runs jobrun.Run[]
---@field args string[]
---@field hello table
---@field wiring jobrun.Wiring
---@field where string
---@field doorsteps fun(): jobrun.Doorstep[], string? Asked afresh at each try.
---@field may_be_stale boolean What is found there may be an earlier job's.
---@field speaks boolean It has a terminal of its own.
---@field current? jobrun.Run
---@field copy? string The run directory, if this node keeps a copy of node 0's.
---@field probes? string[]

---@param self jobrun.Following
---@return jobrun.Visit visit With a link, or the most telling reason.
local function try_each(self)
  local doorsteps, reason = self.doorsteps()
  local best = { reason = reason }
  for _, doorstep in ipairs(doorsteps) do
    local tried = visit.pay(doorstep.address, doorstep.port, self.hello, doorstep.token)
    if tried.link then
      local ends = net.ends(tried.link.fd)
      self.wiring.token, self.wiring.leader_address = doorstep.token, ends.peer_address or "127.0.0.1"
      self.wiring.interface = ends.peer_address and address.interface_of(ends.address)
      return tried
    end
    best = best.is_refusal and best or tried
  end
  return best
end

---@param self jobrun.Following
---@return jobrun.Visit? visit
---@return integer? code
local function join(self)
  local timeout, began = self.runs[1].launch.join_timeout, system.clock()
  local pause, notice_at = FIRST_RETRY_SECONDS, FIRST_NOTICE_SECONDS
  local leader = (self.hello.is_one_rank and "rank 0 at " or "node 0 at ") .. self.where
  while true do
    local tried, waited = try_each(self), system.clock() - began
    if tried.link then
      return tried
    elseif tried.is_final and not (self.may_be_stale and tried.reason:find("token")) then
      log.say({ ("refused by %s: %s"):format(leader, tried.reason) }, "bad")
      return nil, BAD_INPUT
    elseif events.pause(pause) then
      return nil, 128 + events.stop_signal
    elseif waited >= timeout then
      log.say(
        { ("gave up waiting for %s after %g s (launch.join_timeout): %s"):format(leader, timeout, tried.reason) },
        "bad"
      )
      return nil, TIMED_OUT
    elseif waited >= notice_at then
      log.say { ("waiting for %s: %s"):format(leader, tried.reason) }
      notice_at = notice_at + math.min(4 * notice_at, LONGEST_NOTICE_SECONDS)
    end
    pause = math.min(pause * 1.5, LONGEST_RETRY_SECONDS)
  end
end

---@param self jobrun.Following
---@param start jobrun.Start
---@param index integer
---@return jobrun.Run
local function adopt(self, start, index)
  local own, entry = self.runs[start.run], start.roster[index + 1]
  if not own or not entry or entry.ranks < 1 or entry.ranks > self.hello.ranks then
    user_error.raise("its sweep or its ranks differ from node 0's; start every node with the same job")
  end
  own.seat.index = index
  local theirs = yaml_reader.read(start.description, { name = "node 0", layer = 0, is_data = true }, function() end)
  local facts = { dir = start.dir, world_size = roster.place(start.roster, index).world_size }
  local run, problem = rank_command.adopt(own, theirs.keys and theirs or own.tree, facts)
  self.current, self.copy = run or user_error.raise("%s", problem), nil
  for _, warning in ipairs(agreement.check(own, self.current, start)) do
    if self.speaks and start.number == 0 then
      log.warn("%s", warning)
    end
  end
  self.copy = mirror.update(self.current, start, self.probes) and start.dir or nil
  return self.current
end

---@param self jobrun.Following
---@param joined jobrun.Visit
---@param start jobrun.Start
local function run_attempt(self, joined, start)
  local connection = assert(joined.link)
  local function send(message)
    -- To the others, a jobrun that was killed is a node that has vanished.
    return events.is_orphaned and connection:close() or connection:send(message)
  end
  local run, problem = user_error.catch(adopt, self, start, joined.index)
  if not run then
    return send { kind = "done", ranks = {}, problem = problem, log_errors = {} }
  end
  local work = attempt.work(run, start, self.args, self.wiring)
  local part, before = attempt.part(start, work, joined.index, self.wiring, send), connection.on_message
  function connection.on_message(order)
    local take = part.group.is_over and before or part.obey
    take(order)
  end
  function connection.on_close()
    part.obey { kind = "end" }
  end
  while joined.inbox[1] do
    part.obey(table.remove(joined.inbox, 1))
  end
  if not connection.fd then
    connection.on_close ""
  end
  part.start()
  events.wait_until(function()
    return part.group.is_over
  end)
  connection.on_message, connection.on_close = before, nil
end

---@param self jobrun.Following
local function remove_probes(self)
  for _, probe in ipairs(self.probes) do
    os.remove(probe)
  end
  self.probes = {}
end

---@param self jobrun.Following
---@param joined jobrun.Visit
---@return integer? code Nil if the leader was lost.
local function serve(self, joined)
  local connection, has_passed_on_stop = assert(joined.link), false
  connection:keep_alive(math.max(joined.heartbeat_timeout or 0, 0.05))
  while true do
    events.wait_until(function()
      return joined.inbox[1] or not connection.fd or events.is_orphaned or events.stop_signal and not has_passed_on_stop
    end)
    local message = table.remove(joined.inbox, 1)
    if not message and (not connection.fd or events.is_orphaned or not self.current) then
      return events.stop_signal and 128 + events.stop_signal
    elseif not message then
      has_passed_on_stop = true
      -- No rank runs here, so those that are still saving elsewhere keep their grace.
      connection:send { kind = "stop", signal = events.stop_signal }
    elseif message.kind == "start" then
      run_attempt(self, joined, message)
    elseif message.kind == "farewell" then
      log.say({ self.speaks and message.reason or nil }, "bad")
      return message.code
    elseif message.kind == "result" or message.kind == "waiting" then
      remove_probes(self)
      log.say(self.speaks and (message.lines or { message.line }) or {})
      if message.status and self.copy then
        mirror.write_status(self.copy, message.status)
        self.copy = nil
      end
    end
  end
end

---@param self jobrun.Following
---@return integer status
function follower.follow(self)
  self.probes = {}
  while true do
    local joined, code = join(self)
    code = code or serve(self, assert(joined))
    remove_probes(self)
    if code then
      return code
    end
    local reason = ("lost %s 0 at %s: %s"):format(
      self.hello.is_one_rank and "rank" or "node",
      self.where,
      joined and joined.link.reason
    )
    if self.runs[1].seat.attachment or self.current and self.current.launch.max_restarts == 0 then
      log.say({ reason .. "; the ranks here were ended" }, "bad")
      return 1
    end
    log.warn("%s; joining again", reason)
  end
end

return follower
