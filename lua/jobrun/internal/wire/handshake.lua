-- What both sides of the handshake share. Each signs both challenges with the token; the follower goes first, so that a
-- stranger gets no signature to guess the token from.
local messages = require "jobrun.internal.wire.messages"
local net = require "jobrun.internal.c.net"
local process = require "jobrun.internal.c.process"
local text = require "jobrun.internal.base.text"

local handshake = {}

---What a supervisor says of itself.
---@class jobrun.Hello
---@field version string
---@field protocol? integer
---@field id string `launch.id`
---@field job string What the rendezvous knows the job by.
---@field index integer Among the job's agents; -1 leaves the choice to the coordinator.
---@field size integer How many agents there are.
---@field ranks integer
---@field is_one_rank boolean
---@field local_rank? integer
---@field host string
---@field node string Equal for the agents of one node.
---@field machine string Equal for those that can share memory.
---@field ports integer[] Of its ranks.
---@field has_mpi boolean
---@field problem? string Why it can't do its part.
---@field nonce? string These three are only on the wire.
---@field proof? string
---@field has_token? boolean

---@class jobrun.Refusal
---@field kind "version"|"job"|"token"|"id"|"size"|"ranks"|"index"|"duplicate"|"full"
---@field reason string
---@field is_final boolean Trying again is pointless.

---@param role "leader"|"follower"
---@param challenge string
---@param hello jobrun.Hello
---@return string
function handshake.transcript(role, challenge, hello)
  return ("<s4s4s4s4i8"):pack(role, challenge, hello.nonce, hello.id, hello.index)
end

---@param leader {version: string, protocol: integer?}
---@param follower {version: string, protocol: integer?}
---@return jobrun.Refusal? refusal In words for the follower's user.
function handshake.check_versions(leader, follower)
  local reason
  if leader.version ~= follower.version then
    reason = ("it runs jobrun %s, and this is %s"):format(text.excerpt(leader.version), text.excerpt(follower.version))
  elseif leader.protocol ~= messages.PROTOCOL or follower.protocol ~= messages.PROTOCOL then
    reason = "it runs another build of jobrun " .. text.excerpt(leader.version)
  end
  return reason and { kind = "version", reason = reason .. "; use one version", is_final = true }
end

---@param fd integer
---@return boolean is_foreign It is a Unix socket, and another user's.
function handshake.is_another_users(fd)
  local user = net.ends(fd).peer_user
  return user ~= nil and user ~= process.user()
end

return handshake
