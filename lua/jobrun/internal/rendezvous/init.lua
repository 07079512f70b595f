-- How this supervisor finds the others of its job, and whether it leads them. All of it runs in a task.
local address = require "jobrun.internal.platform.address"
local choose = require "jobrun.internal.rendezvous.choose"
local connect = require "jobrun.internal.wire.connect"
local lazy = require "jobrun.internal.base.lazy"
local log = require "jobrun.internal.base.log"
local loop = require "jobrun.internal.loop"
local messages = require "jobrun.internal.wire.messages"
local net = require "jobrun.internal.c.net"
local secret = require "jobrun.internal.wire.secret"
local system = require "jobrun.internal.c.system"
local user_error = require "jobrun.internal.base.user_error"

local leader_record = lazy "jobrun.internal.rendezvous.leader_record"
local pmi = lazy "jobrun.internal.rendezvous.pmi"

local rendezvous = {}

local SECONDS_TO_WAIT_QUIETLY, SECONDS_BETWEEN_LOOKS = 2, 0.25

---One way to meet; each has a file here.
---@class jobrun.Way
---@field job string What a follower must agree on, beside `launch.id`.
---@field where string For messages.
---@field bind? string The address on which ranks listen. Absent if the job stays on one machine.
---@field store? string
---@field may_be_stale? boolean What `find` gives may be an earlier job's.
---@field may_lead? fun(rendezvous: jobrun.Rendezvous): boolean Asked if it has no index, or has 0.
---@field is_unknown? fun(): boolean Its name doesn't resolve yet.
---@field listen fun(): integer?, string?
---@field publish? fun(rendezvous: jobrun.Rendezvous) On the leader, once it listens.
---@field look_up? fun(rendezvous: jobrun.Rendezvous) On a follower, before `find`.
---@field find fun(): jobrun.Endpoint[], string? Asked afresh at each try; the text says why there may be none.

---@class jobrun.Rendezvous
---@field way jobrun.Way
---@field where string
---@field hello jobrun.Hello
---@field listener? integer Only on the leader.
---@field rank_listeners? integer[]
---@field token? string The user's; or on the leader, one that it has made up.
---@field children table<integer, true> By pid: processes that stay for the whole job.
---@field cause string For the end of a message about waiting: why this process expects others.
---@field waiting_since? number If it has waited for the leader already.
---@field private interface? string
---@field private never_leads? boolean
---@field private join_timeout number
---@field private closers fun()[]
local Rendezvous = {}
Rendezvous.__index = Rendezvous

---@param action fun()
function Rendezvous:on_close(action)
  table.insert(self.closers, action)
end

function Rendezvous:__close()
  for _, action in ipairs(self.closers) do
    action()
  end
end

---@return jobrun.Endpoint[] endpoints
---@return string? problem If there are none.
function Rendezvous:endpoints()
  local endpoints, problem = self.way.find()
  for _, endpoint in ipairs(endpoints) do
    endpoint.token = self.token or endpoint.token
  end
  return endpoints, problem
end

---@param is_private boolean Whether its carrier is, so that a token can travel in it.
---@return string
function Rendezvous:leader_record(is_private)
  local made_up
  if is_private and not self.token then
    made_up = secret.draw()
    self.token = made_up
  end
  return leader_record.write(net.ends(assert(self.listener)).port, made_up, self.interface)
end

---Another leader at our rendezvous can say what is wrong better than "address in use" does.
function Rendezvous:check_for_rival()
  for _, endpoint in ipairs((self:endpoints())) do
    local welcome, failure = connect.to(endpoint, self.hello)
    if welcome then
      welcome.link:close()
    elseif failure and failure.is_final and not (self.way.may_be_stale and failure.kind == "token") then
      user_error.raise("refused by the jobrun that already leads at %s: %s", self.where, failure.reason)
    end
  end
end

---A pod's name may resolve late, and until then nobody can tell who is to lead.
---@package
function Rendezvous:wait_for_name()
  local began, has_said = system.clock(), false
  while self.way.is_unknown and self.way.is_unknown() and system.clock() - began < self.join_timeout do
    if not has_said and system.clock() - began > SECONDS_TO_WAIT_QUIETLY then
      has_said = true
      log.say { ("waiting for the name in %s to resolve"):format(self.where) }
    end
    loop.pause(SECONDS_BETWEEN_LOOKS)
  end
  self.waiting_since = began
end

---Agent 0 leads. Where no index was given, whoever can listen at the rendezvous does.
---@package
function Rendezvous:try_to_lead()
  local way, index = self.way, self.hello.index
  if index > 0 or self.never_leads then
    return
  elseif index == -1 then
    self:wait_for_name()
  end
  local is_host, reason = not way.may_lead or way.may_lead(self), nil
  if index == 0 or is_host then
    self.listener, reason = way.listen()
  end
  if index == 0 and not (self.listener and is_host) then
    self:check_for_rival()
  end
  if index == 0 and not self.listener then
    user_error.raise("cannot listen at %s: %s; choose another rendezvous", self.where, reason)
  end
end

---@package
function Rendezvous:listen_for_ranks()
  self.rank_listeners = {}
  for index = 1, self.hello.ranks do
    local fd, reason = net.listen(self.way.bind)
    if not fd then
      return user_error.raise("cannot listen for the other nodes' ranks: %s", reason)
    end
    self.rank_listeners[index], self.hello.ports[index] = fd, net.ends(fd).port
  end
end

---Takes its place: afterwards `listener` tells whether this supervisor leads.
---@param has_collectives boolean
function Rendezvous:meet(has_collectives)
  local way = self.way
  self:try_to_lead()
  if has_collectives and way.bind then
    self:listen_for_ranks()
  end
  if not self.listener then
    if way.look_up then
      way.look_up(self)
    end
    return
  end
  if way.publish then
    way.publish(self)
  end
  if way.bind and not self.token then
    log.warn "without JOBRUN_TOKEN, anyone who can reach this node's port can join the job"
  end
end

---Tells the launcher that this task ends on purpose.
---@param run jobrun.Run
function Rendezvous:leave(run)
  local attachment = run.identity.attachment
  local mpi_used_pmi = run.launch.backend == "mpi" and attachment and attachment.store == "pmi"
  if self.way.store == "pmi" or mpi_used_pmi then
    pmi.leave()
  end
end

---@param found? jobrun.Attachment
---@return string name Equal for the supervisors of one node.
local function node_name(found)
  if found and found.node then
    return found.node
  elseif found and found.local_size and found.local_rank then
    return system.host() .. found.rank - found.local_rank
  end
  return system.host()
end

---@param run jobrun.Run
---@return jobrun.Rendezvous closable
function rendezvous.new(run)
  local way, own, token = choose(run), run.identity, os.getenv("JOBRUN_TOKEN")
  if token == "" then
    token = nil
  end
  ---@type jobrun.Hello
  local hello = {
    version = system.version,
    protocol = messages.PROTOCOL,
    id = run.launch.id,
    job = way.job,
    index = own.index,
    size = own.size,
    ranks = own.ranks,
    is_one_rank = own.is_one_rank,
    local_rank = own.attachment and own.attachment.local_rank,
    host = system.host(),
    node = node_name(own.attachment),
    machine = address.machine(),
    ports = {},
    has_mpi = own.mpi_module ~= nil,
  }
  local self = { way = way, where = way.where, hello = hello, token = token, children = {}, closers = {} }
  self.interface, self.join_timeout = run.launch.interface, run.launch.join_timeout
  self.never_leads = own.never_leads
  self.cause = own.variables and ("; that follows from %s, which --attach never ignores"):format(own.variables) or ""
  return setmetatable(self, Rendezvous)
end

return rendezvous
