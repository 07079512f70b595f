-- The leader's side of the handshake. Whoever fails it costs the job one descriptor for a few seconds.
local handshake = require "jobrun.internal.wire.handshake"
local link = require "jobrun.internal.wire.link"
local log = require "jobrun.internal.base.log"
local loop = require "jobrun.internal.loop"
local net = require "jobrun.internal.c.net"
local secret = require "jobrun.internal.wire.secret"
local supervisor = require "jobrun.internal.c.supervisor"
local text = require "jobrun.internal.base.text"

local accept = {}

local SECONDS_TO_GREET = 10
local MOST_STRANGERS = 256
local MOST_WARNINGS = 5
local SECONDS_WITHOUT_DESCRIPTORS = 0.1

---A supervisor of this job that has proved its token. Exactly one of its functions must be called.
---@class jobrun.Applicant
---@field hello jobrun.Hello
---@field ends jobrun.Ends
---@field welcome fun(index: integer): jobrun.Link It may have closed meanwhile.
---@field refuse fun(refusal: jobrun.Refusal)

---@class jobrun.Acceptor
---@field listener integer
---@field own jobrun.Hello The leader's.
---@field token? string
---@field heartbeat_timeout number
---@field on_applicant fun(applicant: jobrun.Applicant)

---@class jobrun.Accepting: jobrun.Acceptor
---@field strangers table<integer, {link: jobrun.Link, timer: jobrun.Timer}> A ring.
---@field accepted integer
---@field warnings integer

---@param self jobrun.Accepting
---@param hello jobrun.Hello
---@param challenge string
---@return jobrun.Refusal?
local function check(self, hello, challenge)
  local own = self.own
  local other_version = handshake.check_versions(own, hello)
  if other_version then
    return other_version
  elseif hello.job ~= own.job then
    return { kind = "job", reason = "it leads another job", is_final = false }
  elseif not net.verify(self.token or "", handshake.transcript("follower", challenge, hello), hello.proof) then
    local detail = "the two have different tokens"
    if hello.has_token ~= (self.token ~= nil) then
      detail = "only one of the two has a token"
    end
    return { kind = "token", reason = detail .. "; give every node the same JOBRUN_TOKEN", is_final = true }
  elseif hello.id ~= own.id then
    local reason = "its launch.id is %s, and this job's is %s; give each job its own rendezvous"
    return { kind = "id", reason = reason:format(text.quote(own.id), text.quote(hello.id)), is_final = true }
  elseif hello.size ~= own.size then
    local reason = ("it expects %d nodes, and this one %d"):format(own.size, hello.size)
    return { kind = "size", reason = reason, is_final = true }
  elseif hello.ranks < 1 or hello.ranks > supervisor.max_ranks then
    return { kind = "ranks", reason = "that is no number of ranks", is_final = true }
  end
end

---@param self jobrun.Accepting
---@param connection jobrun.Link
---@param hello jobrun.Hello
---@param challenge string
local function answer(self, connection, hello, challenge)
  hello.host = text.excerpt(hello.host)
  local function refuse(refusal)
    if refusal.is_final and self.warnings < MOST_WARNINGS then
      self.warnings = self.warnings + 1
      log.warn("refused a jobrun on %s, and told it: %s", hello.host, refusal.reason)
    end
    connection:send {
      kind = "refusal",
      refusal_kind = refusal.kind,
      reason = refusal.reason,
      is_final = refusal.is_final,
    }
    connection:close()
  end
  local function welcome(index)
    local proof = net.sign(self.token or "", handshake.transcript("leader", challenge, hello))
    connection:send { kind = "welcome", proof = proof, index = index, heartbeat_timeout = self.heartbeat_timeout }
    connection.reader = "coordinator"
    connection:keep_alive(self.heartbeat_timeout)
    return connection
  end
  local refusal = check(self, hello, challenge)
  if refusal then
    return refuse(refusal)
  end
  -- It has nothing more to say until it is answered.
  function connection.on_message()
    connection:close()
  end
  self.on_applicant { hello = hello, ends = net.ends(assert(connection.fd)), welcome = welcome, refuse = refuse }
end

---@param self jobrun.Accepting
---@param slot integer
---@return jobrun.Link? link
local function forget(self, slot)
  local stranger = self.strangers[slot]
  if stranger then
    self.strangers[slot] = nil
    stranger.timer:cancel()
    return stranger.link
  end
end

---@param self jobrun.Accepting
---@param slot integer
local function turn_away(self, slot)
  local connection = forget(self, slot)
  if connection then
    connection:close()
  end
end

---@param self jobrun.Accepting
---@param fd integer
local function greet(self, fd)
  local connection, challenge = link.new(fd, "acceptor"), secret.draw()
  local slot = self.accepted % (MOST_STRANGERS + self.own.size)
  self.accepted = self.accepted + 1
  turn_away(self, slot)
  local timer = loop.after(SECONDS_TO_GREET, function()
    turn_away(self, slot)
  end)
  self.strangers[slot] = { link = connection, timer = timer }
  function connection.on_message(hello)
    forget(self, slot)
    answer(self, connection, hello, challenge)
  end
  connection:send { kind = "challenge", nonce = challenge, version = self.own.version, protocol = self.own.protocol }
end

---@param self jobrun.Accepting
local function listen(self)
  loop.watch(self.listener, function()
    local fd, _, code = net.accept(self.listener)
    if fd and handshake.is_another_users(fd) then
      net.close(fd)
    elseif fd then
      greet(self, fd)
    elseif code ~= net.EAGAIN then
      for slot in pairs(self.strangers) do
        turn_away(self, slot)
      end
      loop.unwatch(self.listener)
      loop.after(SECONDS_WITHOUT_DESCRIPTORS, function()
        listen(self)
      end)
    end
  end)
end

---@param acceptor jobrun.Acceptor
function accept.serve(acceptor)
  listen(setmetatable({ strangers = {}, accepted = 0, warnings = 0 }, { __index = acceptor }) --[[@as any]])
end

return accept
