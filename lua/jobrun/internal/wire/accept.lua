-- The leader's side of the handshake. Whoever fails it costs the job one descriptor for a few seconds.
local events = require "jobrun.internal.loop"
local lazy = require "jobrun.internal.base.lazy"
local link = require "jobrun.internal.wire.link"
local log = require "jobrun.internal.base.log"
local net = require "jobrun.internal.c.net"
local secret = require "jobrun.internal.wire.secret"
local system = require "jobrun.internal.c.system"
local text = require "jobrun.internal.base.text"
local visit = require "jobrun.internal.wire.connect"

local process = lazy "jobrun.internal.c.process"
local supervisor = lazy "jobrun.internal.c.supervisor"

local door = {}

local SECONDS_TO_GREET = 10
local MOST_STRANGERS = 256
local MOST_WARNINGS = 5
local SECONDS_WITHOUT_DESCRIPTORS = 0.1

---@class jobrun.Door
---@field own table The leader's hello.
---@field token? string
---@field heartbeat_timeout number
---@field choose_seat fun(hello: table): integer?, string?, boolean? A seat; or why not, and whether for good.
---@field seat fun(index: integer, hello: table, link: jobrun.Link)
---@field warnings? integer

---@param self jobrun.Door
---@param hello table
---@param challenge string
---@return string? reason
---@return boolean? is_final
local function fault_in(self, hello, challenge)
  local own = self.own
  if hello.version ~= own.version then
    return ("it runs jobrun %s, and this is %s"):format(own.version, text.excerpt(hello.version)), true
  elseif hello.job ~= own.job then
    return "it leads another job", false
  elseif not net.verify(self.token or "", visit.transcript("follower", challenge, hello), hello.proof) then
    local detail = hello.has_token == (self.token ~= nil) and "the two have different tokens"
      or "only one of the two has a token"
    return detail .. "; give every node the same JOBRUN_TOKEN", true
  elseif hello.id ~= own.id then
    return ("its launch.id is %s, and this job's is %s; give each job its own rendezvous"):format(
      text.quote(own.id),
      text.quote(hello.id)
    ),
      true
  elseif hello.size ~= own.size then
    return ("it expects %d nodes, and this one %d"):format(own.size, hello.size), true
  elseif hello.ranks < 1 or hello.ranks > supervisor.max_ranks then
    return "that is no number of ranks", true
  end
end

---@param self jobrun.Door
---@param connection jobrun.Link
---@param hello table
---@param challenge string
local function answer(self, connection, hello, challenge)
  local index
  local reason, is_final = fault_in(self, hello, challenge)
  if not reason then
    index, reason, is_final = self.choose_seat(hello)
  end
  if index then
    local proof = net.sign(self.token or "", visit.transcript("leader", challenge, hello))
    connection:send { kind = "welcome", proof = proof, index = index, heartbeat_timeout = self.heartbeat_timeout }
    connection.reader = "leader"
    connection:keep_alive(self.heartbeat_timeout)
    return self.seat(index, hello, connection)
  end
  self.warnings = (self.warnings or 0) + (is_final and 1 or 0)
  if is_final and self.warnings <= MOST_WARNINGS then
    log.warn("refused a jobrun on %s, and told it: %s", text.excerpt(hello.host), reason)
  end
  connection:send { kind = "refusal", reason = reason, is_final = is_final }
  connection:close()
end

---@param self jobrun.Door
---@param listener integer
function door.keep(self, listener)
  local strangers, count = {}, 0
  local function turn_away(slot)
    if strangers[slot] and strangers[slot].link.reader == "doorkeeper" then
      strangers[slot].link:close()
    end
    (strangers[slot] or {}).action, strangers[slot] = nil, nil
  end
  local function admit()
    local fd, _, code = net.accept(listener)
    if not fd and code ~= net.EAGAIN then
      for slot in pairs(strangers) do
        turn_away(slot)
      end
      supervisor.unwatch(listener)
      return events.after(SECONDS_WITHOUT_DESCRIPTORS, function()
        events.watch(listener, admit)
      end)
    elseif not fd then
      return
    end
    local user = net.ends(fd).peer_user
    if user and user ~= process.user() then
      return net.close(fd)
    end
    local connection, challenge, slot =
      link.new(fd, "doorkeeper"), secret.draw(), count % (MOST_STRANGERS + self.own.size)
    count = count + 1
    turn_away(slot)
    strangers[slot] = events.after(SECONDS_TO_GREET, function()
      turn_away(slot)
    end)
    strangers[slot].link = connection
    function connection.on_message(hello)
      answer(self, connection, hello, challenge)
    end
    connection:send { kind = "challenge", nonce = challenge, version = system.version }
  end
  events.watch(listener, admit)
end

return door
