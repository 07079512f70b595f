-- A follower's side of the handshake.
local handshake = require "jobrun.internal.wire.handshake"
local link = require "jobrun.internal.wire.link"
local loop = require "jobrun.internal.loop"
local net = require "jobrun.internal.c.net"
local secret = require "jobrun.internal.wire.secret"
local text = require "jobrun.internal.base.text"

local connect = {}

local SECONDS_TO_ANSWER = 5

---Where a leader may be.
---@class jobrun.Endpoint
---@field address string
---@field port? integer
---@field token? string

---@class jobrun.Welcome
---@field link jobrun.Link
---@field index integer
---@field heartbeat_timeout number
---@field ends jobrun.Ends
---@field inbox table[] What the leader has sent since.

---@class jobrun.ConnectFailure
---@field reason string
---@field kind? string That of a jobrun.Refusal. Absent if no jobrun has answered.
---@field is_final? boolean

---@param own jobrun.Hello
---@param challenge string
---@param token? string
---@return jobrun.Hello
local function signed(own, challenge, token)
  local hello = { kind = "hello", nonce = secret.draw(), has_token = token ~= nil }
  for key, value in pairs(own) do
    hello[key] = value
  end
  hello.proof = net.sign(token or "", handshake.transcript("follower", challenge, hello))
  return hello
end

---In a task.
---@param endpoint jobrun.Endpoint
---@param own jobrun.Hello
---@return jobrun.Welcome? welcome
---@return jobrun.ConnectFailure? failure
function connect.to(endpoint, own)
  local fd, reason = net.connect(endpoint.address, endpoint.port)
  if not fd then
    return nil, { reason = reason or "" }
  elseif handshake.is_another_users(fd) then
    net.close(fd)
    return nil, { reason = "the socket belongs to another user" }
  end
  local connection, token = link.new(fd, "connector"), endpoint.token
  local welcome, failure, expected_proof
  function connection.on_message(message)
    if welcome then
      table.insert(welcome.inbox, message)
    elseif message.kind == "refusal" then
      local kind = message.refusal_kind or "version"
      failure = { kind = kind, reason = text.excerpt(message.reason, 500), is_final = message.is_final }
    elseif message.kind == "challenge" and not expected_proof then
      failure = handshake.check_versions(message, own)
      if not failure then
        local hello = signed(own, message.nonce, token)
        expected_proof = handshake.transcript("leader", message.nonce, hello)
        connection:send(hello)
      end
    elseif expected_proof and message.kind == "welcome" and net.verify(token or "", expected_proof, message.proof) then
      connection.reader = "agent"
      local timeout = message.heartbeat_timeout
      welcome =
        { link = connection, index = message.index, heartbeat_timeout = timeout, ends = net.ends(fd), inbox = {} }
    else
      failure = { kind = "token", reason = "it could not prove that it has the job's token" }
    end
  end
  loop.wait_until(function()
    return welcome or failure or connection.reason or loop.stop_signal()
  end, SECONDS_TO_ANSWER)
  if welcome then
    return welcome
  end
  connection:close()
  return nil, failure or { reason = connection.reason or "no answer" }
end

---In a task.
---@param endpoint jobrun.Endpoint
---@return boolean leads A jobrun answers there.
function connect.is_answered(endpoint)
  local fd = net.connect(endpoint.address, endpoint.port)
  if not fd then
    return false
  end
  local connection, is_answered = link.new(fd, "connector"), false
  function connection.on_message()
    is_answered = true
  end
  loop.wait_until(function()
    return is_answered or connection.reason
  end, SECONDS_TO_ANSWER)
  connection:close()
  return is_answered
end

return connect
