-- A job with several supervisors: this one finds the others, and then leads or follows.
local address = require "jobrun.internal.platform.address"
local events = require "jobrun.internal.loop"
local lazy = require "jobrun.internal.base.lazy"
local log = require "jobrun.internal.base.log"
local meeting = require "jobrun.internal.rendezvous.endpoint"
local net = require "jobrun.internal.c.net"
local supervisor = require "jobrun.internal.c.supervisor"
local system = require "jobrun.internal.c.system"
local user_error = require "jobrun.internal.base.user_error"

local connect = lazy "jobrun.internal.wire.connect"
local follower = lazy "jobrun.internal.supervisor.follower"
local leader = lazy "jobrun.internal.supervisor.leader"
local leader_record = lazy "jobrun.internal.rendezvous.leader_record"
local secret = lazy "jobrun.internal.wire.secret"
local stores = lazy "jobrun.internal.rendezvous.stores"

local cluster = {}

local BAD_INPUT = 2
local SECONDS_TO_PASS_ON_OBJECTION = 1.5

---@class jobrun.Gathering
---@field runs jobrun.Run[]
---@field seat jobrun.Seat
---@field launch table
---@field place jobrun.Meeting
---@field hello table
---@field wiring jobrun.Wiring
---@field bind string The address to listen on.
---@field objection? string Why the leader won't run the job. The others hear it if they come soon.

---@param run jobrun.Run
---@param place jobrun.Meeting
---@return table
local function hello_of(run, place)
  local seat, found = run.seat, run.seat.attachment or {}
  return {
    kind = "hello",
    version = system.version,
    id = run.launch.id,
    job = place.job,
    index = seat.index,
    size = seat.size,
    ranks = seat.ranks,
    is_one_rank = seat.is_one_rank,
    local_rank = found.local_rank,
    host = system.host(),
    node = found.node
      or system.host() .. (found.local_size and found.local_rank and found.rank - found.local_rank or ""),
    machine = address.machine(),
    ports = {},
    has_mpi = seat.mpi_module ~= nil,
  }
end

---@param self jobrun.Gathering
local function listen_for_ranks(self)
  local has_lua_ranks = false
  for _, run in ipairs(self.runs) do
    has_lua_ranks = has_lua_ranks or not run.runs_programs
  end
  self.wiring.listeners = has_lua_ranks and not self.place.socket and {} or nil
  for index = 1, self.wiring.listeners and self.seat.ranks or 0 do
    local fd, reason = net.listen(self.bind)
    self.wiring.listeners[index] = fd or user_error.raise("cannot listen for the other nodes' ranks: %s", reason)
    self.hello.ports[index] = net.ends(self.wiring.listeners[index]).port
  end
end

---@param self jobrun.Gathering
---@param found? jobrun.Invitation
---@return jobrun.Doorstep[]
---@return string? problem
local function doorsteps(self, found)
  local place, list = self.place, {}
  ---@type string[]?, string?
  local addresses, problem = found and found.addresses or { place.socket }, "no sync file yet"
  if place.host then
    addresses, problem = net.resolve(place.host)
  end
  for _, port in ipairs(place.ports or { found and found.port or 0 }) do
    for _, one in ipairs(addresses or {}) do
      list[#list + 1] = { address = one, port = port, token = self.wiring.own_token or found and found.token }
    end
  end
  return list, problem
end

---Another leader at our meeting place can say what is wrong better than "address in use" does.
---@param self jobrun.Gathering
---@param found? jobrun.Invitation
local function check_for_rival(self, found)
  for _, doorstep in ipairs(doorsteps(self, found)) do
    local tried = connect.pay(doorstep.address, doorstep.port, self.hello, doorstep.token)
    if tried.is_final and not (found and tried.reason:find("token")) then
      user_error.raise("refused by the jobrun that already leads at %s: %s", meeting.describe(self.place), tried.reason)
    end
  end
end

---@param self jobrun.Gathering
---@return integer? listener
---@return string? reason
local function listen(self)
  local listener, reason, code
  for _, port in ipairs(self.place.ports or { 0 }) do
    listener, reason, code = net.listen(self.place.socket or self.bind, port)
    if code ~= net.EADDRINUSE then
      break
    end
  end
  local lacks_ipv6 = (self.place.host or ""):find(":") and not net.listen("::1") and code ~= net.EADDRINUSE
  return not lacks_ipv6 and listener or nil, lacks_ipv6 and "IPv6 is off on this machine" or reason
end

---@param host string
---@return boolean
local function is_this_machine(host)
  for _, one in ipairs(net.resolve(host) or {}) do
    if address.interface_of(one) then
      return true
    end
  end
  return false
end

---@param self jobrun.Gathering
---@param word? string
---@return string
local function share(self, word)
  return stores[self.place.store](word, self.launch.join_timeout, self.seat.index)
end

---@param self jobrun.Gathering
---@param listener integer
---@return string? written What the sync file holds.
local function invite(self, listener)
  local invitation, place, wiring = leader_record, self.place, self.wiring
  -- Anyone can read torchrun's store.
  local made_up = not wiring.token and place.store ~= "torch" and secret.draw() or nil
  local written = invitation.write(net.ends(listener).port, made_up, self.launch.interface)
  wiring.token = wiring.token or made_up
  if place.store then
    share(self, written)
    return nil
  end
  check_for_rival(self, invitation.from_file(place.file))
  invitation.to_file(place.file, written)
  return written
end

---@param self jobrun.Gathering
---@param listener integer
---@param work fun(crew: jobrun.Crew): integer
---@return integer status
local function lead(self, listener, work)
  local place = self.place
  local written = (place.file or place.store) and invite(self, listener)
  local _ <close> = written
    and setmetatable({}, {
      __close = function()
        leader_record.withdraw(place.file, written)
      end,
    })
  if not self.wiring.token and not place.socket then
    log.warn "without JOBRUN_TOKEN, anyone who can reach this node's port can join the job"
  end
  supervisor.take_over()
  self.seat.index = 0
  local where = meeting.describe(place.host and { host = place.host, ports = { net.ends(listener).port } } or place)
  local crew = leader.new(self.runs[1], self.hello, self.wiring, listener, where)
  self.launch.join_timeout = self.objection and SECONDS_TO_PASS_ON_OBJECTION or self.launch.join_timeout
  local problem, code = crew:gather()
  if self.objection then
    problem, code = self.objection, BAD_INPUT
  elseif not problem then
    code, problem = user_error.catch(work, crew)
  end
  log.say({ problem }, "bad")
  crew:part(code or BAD_INPUT, problem)
  return code or BAD_INPUT
end

---@param self jobrun.Gathering
---@param args string[]
---@return integer status
local function follow(self, args)
  local place, invitation = self.place, leader_record
  local shared = place.store and invitation.read(share(self))
  if place.store and not shared then
    user_error.raise("what came through the launcher's store is no address; give --rendezvous")
  end
  supervisor.take_over()
  return follower.follow {
    runs = self.runs,
    args = args,
    hello = self.hello,
    wiring = self.wiring,
    where = meeting.describe(place),
    may_be_stale = place.file ~= nil and not self.wiring.own_token,
    speaks = not self.seat.attachment,
    doorsteps = function()
      return doorsteps(self, place.file and invitation.from_file(place.file) or shared or nil)
    end,
  }
end

---When mpirun or torchrun is killed, it leaves its processes running.
---@param parent integer
local function end_with(parent)
  local fd = net.exit_of(parent)
  return fd and events.watch(fd, function()
    events.close(fd)
    events.orphan()
  end)
end

---@param runs jobrun.Run[]
---@param request jobrun.Request
---@param run_all fun(runs: jobrun.Run[], request: jobrun.Request, crew: jobrun.Crew): integer The leader's work.
---@param objection? string
---@return integer status
function cluster.take_part(runs, request, run_all, objection)
  local seat, launch, token = runs[1].seat, runs[1].launch, os.getenv("JOBRUN_TOKEN")
  local place = meeting.of(seat, launch)
  token = token ~= "" and token or nil
  ---@type jobrun.Gathering
  local self = {
    runs = runs,
    seat = seat,
    launch = launch,
    place = place,
    objection = objection,
    hello = hello_of(runs[1], place),
    wiring = { leader_address = "127.0.0.1", token = token, own_token = token },
    bind = place.host and address.is_loopback(place.host) and (place.host == "localhost" and "127.0.0.1" or place.host)
      or "",
  }
  if seat.attachment and seat.attachment.is_parent then
    end_with(request.parent)
  end
  local is_host = not place.host or seat.index <= 0 and is_this_machine(place.host)
  local listener, reason
  if seat.index == 0 or seat.index == -1 and is_host then
    listener, reason = listen(self)
  end
  if seat.index == 0 and not (listener and is_host) then
    check_for_rival(self)
  end
  if seat.index == 0 and not listener then
    user_error.raise("cannot listen at %s: %s; choose another rendezvous", meeting.describe(place), reason)
  end
  listen_for_ranks(self)
  local _ <close> = place.store == "pmix" and setmetatable({}, { __close = stores.leave_pmix })
  local status = listener and lead(self, listener, function(crew)
    return run_all(runs, request, crew)
  end) or follow(self, request.args)
  if place.store == "pmi" or launch.backend == "mpi" and seat.attachment and seat.attachment.store == "pmi" then
    stores.leave_pmi()
  end
  return status
end

return cluster
