-- What a job knows of the `--hosts` command that started it on this host, and what it tells that command.
local lazy = require "jobrun.internal.base.lazy"

local link = lazy "jobrun.internal.wire.link"
local messages = lazy "jobrun.internal.wire.messages"
local net = lazy "jobrun.internal.c.net"

---@class jobrun.SshPlace
---@field index integer
---@field slots integer[] Of each host; 0 where none were given.
---@field records string[] What other nodes have said of where they listen.

---@class jobrun.SshNode
---@field place? jobrun.SshPlace Absent if no such command has.
local ssh_node = {}

---@type integer?
local relay
local heard = ""

---@param fd integer A socket to the relay.
function ssh_node.connect(fd)
  relay = fd
end

---@param message table One of the dispatcher's. Without a relay, nobody is told.
function ssh_node.tell(message)
  if relay then
    net.write(relay, link.frame(message))
  end
end

---It waits, so it is for a process without an event loop. That is killed if the relay ends.
---@return table message
function ssh_node.hear()
  assert(relay)
  while #heard < 4 or #heard < 4 + (">I4"):unpack(heard) do
    net.wait(relay, 1)
    heard = heard .. (net.read(relay) or "")
  end
  local bytes, after = (">s4"):unpack(heard)
  heard = heard:sub(after)
  return assert(messages.decode("relay", bytes))
end

---@return string? address This host's, at which ssh has reached it.
function ssh_node.reached_at()
  return (os.getenv("SSH_CONNECTION") or ""):match("^%S+ %S+ (%S+)")
end

return ssh_node
