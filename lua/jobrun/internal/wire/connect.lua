-- A follower's side of the handshake. Each side signs both challenges with the token; the follower
-- goes first, so that a stranger gets no signature to guess the token from.
local events = require "jobrun.internal.loop"
local lazy = require "jobrun.internal.base.lazy"
local link = require "jobrun.internal.wire.link"
local net = require "jobrun.internal.c.net"
local secret = require "jobrun.internal.wire.secret"
local text = require "jobrun.internal.base.text"

local process = lazy "jobrun.internal.c.process"

local visit = {}

local SECONDS_TO_ANSWER = 5

---@class jobrun.Visit
---@field link? jobrun.Link Set if the leader let us in, as are the next two.
---@field index? integer
---@field heartbeat_timeout? number
---@field inbox table[] What it has sent since.
---@field reason? string Otherwise.
---@field is_refusal? boolean A jobrun said so.
---@field is_final? boolean Trying again is pointless.

---@param role "leader"|"follower"
---@param challenge string
---@param hello table
---@return string
function visit.transcript(role, challenge, hello)
  return ("<s4s4s4s4i8"):pack(role, challenge, hello.nonce, hello.id, hello.index)
end

---@param address string
---@param port? integer
---@param hello table
---@param token? string
---@return jobrun.Visit
function visit.pay(address, port, hello, token)
  local fd, reason = net.connect(address, port)
  local result = { reason = reason, inbox = {} }
  if not fd then
    return result
  end
  local connection, challenge = link.new(fd, "visitor"), nil
  local user = net.ends(fd).peer_user
  if user and user ~= process.user() then
    result.reason = "the socket belongs to another user"
  end
  function connection.on_message(message)
    if result.link then
      table.insert(result.inbox, message)
    elseif message.kind == "refusal" then
      result.reason, result.is_refusal, result.is_final = text.excerpt(message.reason, 500), true, message.is_final
    elseif message.kind == "challenge" and message.version ~= hello.version then
      result.reason = ("it runs jobrun %s, and this is %s; use one version"):format(
        text.excerpt(message.version),
        hello.version
      )
      result.is_refusal, result.is_final = true, true
    elseif message.kind == "challenge" and not challenge then
      challenge, hello.nonce, hello.has_token = message.nonce, secret.draw(), token ~= nil
      hello.proof = net.sign(token or "", visit.transcript("follower", challenge, hello))
      connection:send(hello)
    elseif
      challenge
      and message.proof
      and net.verify(token or "", visit.transcript("leader", challenge, hello), message.proof)
    then
      result.link, result.index, result.heartbeat_timeout = connection, message.index, message.heartbeat_timeout
      connection.reader = "follower"
    else
      result.reason, result.is_refusal = "it could not prove that it has the job's token", true
    end
  end
  events.wait_until(function()
    return result.link or result.reason or connection.reason or events.stop_signal
  end, SECONDS_TO_ANSWER)
  if not result.link then
    connection:close()
    result.reason = result.reason or connection.reason or "no answer"
  end
  return result
end

return visit
