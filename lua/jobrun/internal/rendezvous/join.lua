-- A follower keeps trying to reach the leader.
local connect = require "jobrun.internal.wire.connect"
local log = require "jobrun.internal.base.log"
local loop = require "jobrun.internal.loop"
local system = require "jobrun.internal.c.system"

local BAD_INPUT, TIMED_OUT = 2, 124
local FIRST_RETRY_SECONDS, LONGEST_RETRY_SECONDS = 0.001, 0.25
local FIRST_REMINDER_SECONDS, LONGEST_REMINDER_SECONDS = 2, 60

---@class jobrun.Joined: jobrun.Welcome
---@field token? string The one that the leader took.

---@param rendezvous jobrun.Rendezvous
---@return jobrun.Joined? joined
---@return jobrun.ConnectFailure failure Otherwise, the most telling.
local function try_each(rendezvous)
  local endpoints, reason = rendezvous:endpoints()
  ---@type jobrun.ConnectFailure
  local best = { reason = reason or "" }
  for _, endpoint in ipairs(endpoints) do
    local welcome, failure = connect.to(endpoint, rendezvous.hello)
    if welcome then
      ---@cast welcome jobrun.Joined
      welcome.token = endpoint.token
      return welcome, best
    elseif not best.kind then
      best = assert(failure)
    end
  end
  return nil, best
end

---In a task.
---@param rendezvous jobrun.Rendezvous
---@param timeout number
---@return jobrun.Joined? joined
---@return integer? status Otherwise; the reason has been shown.
return function(rendezvous, timeout)
  local began, pause, remind_at =
    rendezvous.waiting_since or system.clock(), FIRST_RETRY_SECONDS, FIRST_REMINDER_SECONDS
  rendezvous.waiting_since = nil
  local leader = ("%s 0 at %s"):format(rendezvous.hello.is_one_rank and "rank" or "node", rendezvous.where)
  local token_may_be_stale = rendezvous.way.may_be_stale and not rendezvous.token
  while true do
    local joined, failure = try_each(rendezvous)
    local waited = system.clock() - began
    if joined then
      return joined
    elseif failure.is_final and not (token_may_be_stale and failure.kind == "token") then
      log.say({ ("refused by %s: %s"):format(leader, failure.reason) }, "bad")
      return nil, BAD_INPUT
    elseif loop.pause(pause) then
      return nil, 128 + loop.stop_signal()
    elseif waited >= timeout then
      local line = "gave up waiting for %s after %g s (launch.join_timeout): %s"
      log.say({ line:format(leader, timeout, failure.reason) .. rendezvous.cause }, "bad")
      return nil, TIMED_OUT
    elseif waited >= remind_at then
      log.say { ("waiting for %s: %s"):format(leader, failure.reason) .. rendezvous.cause }
      remind_at = remind_at + math.min(4 * remind_at, LONGEST_REMINDER_SECONDS)
    end
    pause = math.min(pause * 1.5, LONGEST_RETRY_SECONDS)
  end
end
