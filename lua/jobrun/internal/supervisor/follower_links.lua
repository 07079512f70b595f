-- The leader's links to the other agents. They carry messages, and tell when an agent is gone.
local accept = require "jobrun.internal.wire.accept"
local address = require "jobrun.internal.platform.address"
local link = require "jobrun.internal.wire.link"
local loop = require "jobrun.internal.loop"

local follower_links = {}

local SECONDS_TO_HOLD_ORPHAN = 0.25

---@class jobrun.FollowerLinks
---@field package links table<integer, jobrun.Link> By agent.
local FollowerLinks = {}
FollowerLinks.__index = FollowerLinks

---To all that are connected, unless it names one.
---@param message table
function FollowerLinks:send(message)
  local frame = link.frame(message)
  for _, connection in pairs(message.to and { self.links[message.to] } or self.links) do
    connection:send(frame)
  end
end

---An orphan leaves it to the leader to close their link. If it closes sooner, its supervisor was killed as well.
---@param leader jobrun.Leader
---@param index integer
---@param connection jobrun.Link
local function hold_orphan(leader, index, connection)
  function connection.on_message() end
  function connection.on_close(reason)
    leader:feed { kind = "vanished", origin = index, reason = reason }
  end
  loop.after(SECONDS_TO_HOLD_ORPHAN, function()
    connection:close()
  end)
end

---@package
---@param leader jobrun.Leader
---@param index integer
---@param connection jobrun.Link
function FollowerLinks:add(leader, index, connection)
  local function lose(reason)
    self.links[index] = nil
    leader:feed { kind = "lost", origin = index, reason = reason }
  end
  if not connection.fd then
    return lose(connection.reason or "the connection was closed")
  end
  self.links[index], connection.on_close = connection, lose
  function connection.on_message(message)
    if message.origin ~= index then
      connection:close()
      return lose "it sent a message in another agent's name"
    end
    leader:feed(message)
    if message.kind == "orphaned" then
      lose "its jobrun was killed"
      hold_orphan(leader, index, connection)
    end
  end
end

---@param applicant jobrun.Applicant
---@param own jobrun.Hello
---@return jobrun.Member
local function member_of(applicant, own)
  local member, peer = { hello = applicant.hello }, applicant.ends.peer_address
  if peer then
    member.leader_address = applicant.ends.address
    if applicant.hello.machine ~= own.machine and not address.is_loopback(peer) then
      member.address = peer
    end
  end
  return member
end

---Puts each supervisor that passes the handshake to the coordinator.
---@param leader jobrun.Leader
---@param rendezvous jobrun.Rendezvous
---@param heartbeat_timeout number
---@return jobrun.FollowerLinks
function follower_links.serve(leader, rendezvous, heartbeat_timeout)
  local self = setmetatable({ links = {} }, FollowerLinks)
  leader:subscribe("admit", function(order)
    self:add(leader, order.agent, order.ticket.welcome(order.agent))
  end)
  leader:subscribe("refuse", function(order)
    order.ticket.refuse(order.refusal)
  end)
  accept.serve {
    listener = assert(rendezvous.listener),
    own = rendezvous.hello,
    token = rendezvous.token,
    heartbeat_timeout = heartbeat_timeout,
    on_applicant = function(applicant)
      leader:feed { kind = "join", ticket = applicant, member = member_of(applicant, rendezvous.hello) }
    end,
  }
  return self
end

return follower_links
