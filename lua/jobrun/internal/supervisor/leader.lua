-- Member 0 of a job with several supervisors: gathers the others, and keeps its links with them.
local address = require "jobrun.internal.platform.address"
local door = require "jobrun.internal.wire.accept"
local events = require "jobrun.internal.loop"
local link = require "jobrun.internal.wire.link"
local log = require "jobrun.internal.base.log"
local net = require "jobrun.internal.c.net"
local supervisor = require "jobrun.internal.c.supervisor"
local system = require "jobrun.internal.c.system"
local text = require "jobrun.internal.base.text"

local leader = {}

local FIRST_NOTICE_SECONDS, LONGEST_NOTICE_SECONDS = 2, 60
local SECONDS_TO_PART = 2

---@class jobrun.Leader: jobrun.Crew
---@field run jobrun.Run
---@field where string
---@field noun "node"|"rank"
---@field package members table<integer, {hello: table, link: jobrun.Link?, ends: table, enlist: function?}>
---@field package count integer
---@field package has_started? boolean
local Leader = {}
Leader.__index = Leader

---@package
---@param hello table
---@return integer? index
---@return string? reason
---@return boolean? is_final
function Leader:choose_seat(hello)
  local index, size = hello.index, self.run.seat.size
  if index == -1 then
    index = 1
    while self.members[index] do
      index = index + 1
    end
    index = math.min(index, size - 1)
  elseif index < 0 or index >= size then
    return nil, ("it has no %s %d"):format(self.noun, index), true
  end
  local taken = self.members[index]
  if not taken then
    return index
  end
  -- A node that comes back may be here before its old link is known to be dead.
  local may_be_back = index > 0
    and self.has_started
    and (self.run.launch.max_restarts > 0 or self.run.seat.attachment ~= nil)
  local reason = hello.index == -1 and "it has all its nodes"
    or ("it has a %s %d already, on %s: a duplicate; give each node its own --node-rank"):format(
      self.noun,
      index,
      taken.hello.host
    )
  return nil, reason, not may_be_back
end

---@package
---@param index integer
---@param hello table
---@param connection jobrun.Link
function Leader:seat(index, hello, connection)
  hello.host = text.excerpt(hello.host)
  self.members[index], self.count = { hello = hello, link = connection, ends = net.ends(connection.fd) }, self.count + 1
  local is_in_attempt = not self.followers.listener
  local function pass_on(message)
    if self.followers.listener and is_in_attempt then
      self.followers.listener(index, message)
    elseif message.kind == "stop" and self.has_started then
      events.stop_signal = events.stop_signal or message.signal
    end
  end
  self.members[index].enlist = function()
    is_in_attempt = true
  end
  function connection.on_message(message)
    if (message.rank or 0) < (self.world_size or 0) then
      pass_on(message)
    end
  end
  function connection.on_close(reason)
    self.members[index], self.count = nil, self.count - 1
    pass_on { kind = "lost", problem = reason }
  end
end

---@package
---@return string
function Leader:absentees()
  local missing = {}
  for index = 1, self.run.seat.size - 1 do
    missing[#missing + 1] = not self.members[index] and index or nil
  end
  return ("%s%s %s of %d at %s"):format(
    self.noun,
    #missing > 1 and "s" or "",
    text.series(missing),
    self.run.seat.size,
    self.where
  )
end

---@param numbers table<any, integer>
---@param key string
---@return integer
local function number_for(numbers, key)
  numbers[key] = numbers[key] or numbers[1] or 0
  numbers[1] = math.max(numbers[1] or 0, numbers[key] + 1)
  return numbers[key]
end

---@package
---@return string? problem
function Leader:draw_up_roster()
  local size, own = self.run.seat.size, self.members[0].hello
  local entries, nodes, domains, domain_sizes, is_one_rank, has_mpi = {}, {}, {}, {}, false, true
  for index = 0, size - 1 do
    is_one_rank, has_mpi =
      is_one_rank or self.members[index].hello.is_one_rank, has_mpi and self.members[index].hello.has_mpi
  end
  self.world_size = 0
  for index = 0, size - 1 do
    local hello, ends = self.members[index].hello, self.members[index].ends
    local node = number_for(nodes, self.run.seat.attachment and hello.node or tostring(index))
    local is_here = hello.machine == own.machine or address.is_loopback(ends.peer_address or "localhost")
    local entry = { ranks = is_one_rank and 1 or hello.ranks, host = hello.host, node = node, ports = hello.ports }
    entry.domain, entry.address =
      number_for(domains, node .. " " .. hello.machine), not is_here and ends.peer_address or nil
    entry.local_rank = is_one_rank and hello.local_rank or nil
    entries[index + 1], self.world_size = entry, self.world_size + entry.ranks
    domain_sizes[entry.domain] = (domain_sizes[entry.domain] or 0) + entry.ranks
    if domain_sizes[entry.domain] > supervisor.max_ranks or self.world_size >= supervisor.max_world_size then
      return ("the limit is %d ranks on a node, and %d in all"):format(
        supervisor.max_ranks,
        supervisor.max_world_size - 1
      )
    elseif ends.peer_address and (not is_here or index == 1) then
      self.wiring.leader_address = ends.address
    end
  end
  self.roster = entries
  self.wiring.interface = nodes[1] > 1 and address.interface_of(self.wiring.leader_address) or nil
  local backend, told = self.run.launch.backend, self.run.told_world_size
  self.uses_mpi = has_mpi and self.world_size == size and (backend == "mpi" or nodes[1] > 1)
  if backend == "mpi" and not self.uses_mpi and not self.run.runs_programs then
    return "the mpi back end needs one task for each rank, and its module on every node; use --backend builtin"
  elseif told and told ~= self.world_size then
    return ("${run:world_size} gave %d, and the nodes have %d ranks; start as many on each"):format(
      told,
      self.world_size
    )
  elseif self.run.launch.stdin >= self.world_size then
    return ("launch.stdin is %d, and there are %d ranks"):format(self.run.launch.stdin, self.world_size)
  end
  return domains[1] > 1
      and self.wiring.listeners == nil
      and not self.run.runs_programs
      and "the launcher puts the ranks on one node, but they can't share memory; give --rendezvous"
    or nil
end

---@return string? problem
---@return integer? code
function Leader:gather()
  local deadline, pause = system.clock() + self.run.launch.join_timeout, FIRST_NOTICE_SECONDS
  local function is_settled()
    return self.count == self.run.seat.size or events.stop_signal
  end
  while not events.wait_until(is_settled, math.min(pause, deadline - system.clock())) do
    if system.clock() >= deadline then
      return ("gave up waiting for %s after %g s (launch.join_timeout)"):format(
        self:absentees(),
        self.run.launch.join_timeout
      ),
        124
    end
    local line = "waiting for " .. self:absentees()
    log.say { line }
    self.followers.send { kind = "waiting", line = line }
    pause = math.min(4 * pause, LONGEST_NOTICE_SECONDS)
  end
  if events.stop_signal then
    return "asked to stop while waiting for " .. self:absentees(), 128 + events.stop_signal
  end
  for index = 1, self.run.seat.size - 1 do
    self.members[index].enlist()
  end
  self.has_started = true
  return self:draw_up_roster()
end

---Followers exit only now, since a launcher may kill every task once one has failed.
---@param code integer
---@param reason? string
function Leader:part(code, reason)
  if not events.is_orphaned then
    self.followers.send { kind = "farewell", code = code, reason = reason }
    events.wait_until(function()
      return self.count == 1
    end, SECONDS_TO_PART)
  end
end

---@param run jobrun.Run
---@param hello table
---@param wiring jobrun.Wiring
---@param listener integer
---@param where string
---@return jobrun.Leader
function leader.new(run, hello, wiring, listener, where)
  local self = setmetatable({ run = run, wiring = wiring, where = where, count = 1, followers = {} }, Leader)
  self.members, self.noun = { [0] = { hello = hello, ends = {} } }, run.seat.is_one_rank and "rank" or "node"
  function self.followers.send(message)
    local frame = link.frame(message)
    for _, member in pairs(self.members) do
      if member.link then
        member.link:send(frame)
      end
    end
  end
  door.keep({
    own = hello,
    token = wiring.token,
    heartbeat_timeout = run.launch.heartbeat_timeout,
    choose_seat = function(...)
      return self:choose_seat(...)
    end,
    seat = function(...)
      return self:seat(...)
    end,
  }, listener)
  return self
end

return leader
