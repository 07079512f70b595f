-- Tells a user's signal to jobrun from one that a scheduler sends to every process, which the ranks have had already.
-- Only the second kind reaches both the front process and the supervisor from a process above them.
local loop = require "jobrun.internal.loop"
local process = require "jobrun.internal.c.process"
local process_facts = require "jobrun.internal.agent.process_facts"
local shells = require "jobrun.internal.agent.shells"
local system = require "jobrun.internal.c.system"

local broadcasts = {}

local SECONDS_BETWEEN_COPIES = 0.5

---When each signal last came straight to the supervisor.
---@type table<integer, number>
local direct_at = {}

---@param sender? integer
---@return boolean may_be A user's shell is none, though `kill $(pgrep jobrun)` reaches both processes too.
local function may_be_scheduler(sender)
  ---@type integer?
  local ancestor = process.parent()
  while ancestor and ancestor > 0 do
    if ancestor == sender then
      return not shells.is_shell(ancestor)
    end
    ancestor = process_facts.parent(ancestor)
  end
  return false
end

---@param event jobrun.ProcessEvent
---@param forward fun() Called if the signal was for jobrun alone.
function broadcasts.unless_to_all(event, forward)
  local now = system.clock()
  if not may_be_scheduler(event.sender) then
    if event.from_front then
      forward()
    end
  elseif not event.from_front then
    direct_at[event.number] = now
  else
    loop.after(SECONDS_BETWEEN_COPIES, function()
      if (direct_at[event.number] or -math.huge) < now - SECONDS_BETWEEN_COPIES then
        forward()
      end
    end)
  end
end

return broadcasts
