-- The supervisor's event loop: descriptors, timers, signals and the ranks' processes.
local lazy = require "jobrun.internal.base.lazy"
local supervisor = require "jobrun.internal.c.supervisor"
local system = require "jobrun.internal.c.system"

local net = lazy "jobrun.internal.c.net"
local user_error = lazy "jobrun.internal.base.user_error"

local events = {}

---Takes the events of the ranks that are running, and signals while they are.
---@type fun(event: jobrun.Event)?
events.listener = nil

---The first request to stop, from a signal here or on another node. It ends a sweep too.
---@type integer?
events.stop_signal = nil

---The front process was killed, so nobody is waiting for this one.
events.is_orphaned = false

---@type table<integer, fun()>
local watchers = {}

---@class jobrun.Timer
---@field at number
---@field action fun()?

---@type jobrun.Timer[]
local timers = {}

---@param fd integer
---@param action fun() Called when it can be read, or written if that was asked for.
---@param for_writing? boolean
function events.watch(fd, action, for_writing)
  watchers[fd] = action
  local _, reason = supervisor.watch(fd, for_writing)
  if reason then
    user_error.raise("cannot wait for a connection: %s", reason)
  end
end

---@param fd integer
function events.close(fd)
  watchers[fd] = nil
  supervisor.unwatch(fd)
  net.close(fd)
end

---Timers that are due together run in the order in which they were set. Clearing `action` cancels one.
---@param seconds number
---@param action fun()
---@return jobrun.Timer
function events.after(seconds, action)
  timers[#timers + 1] = { at = system.clock() + seconds, action = action }
  return timers[#timers]
end

---@return boolean has_run
---@return number next_at
local function run_timers()
  local now, pending, has_run, next_at = system.clock(), timers, false, math.huge
  timers = {}
  for _, timer in ipairs(pending) do
    local action = timer.action
    if action and timer.at <= now then
      has_run = true
      action()
    elseif action then
      timers[#timers + 1], next_at = timer, math.min(next_at, timer.at)
    end
  end
  return has_run, next_at
end

---@param event jobrun.Event
local function dispatch(event)
  if event.kind == "ready" then
    return watchers[event.number] and watchers[event.number]()
  end
  if event.asks_to_stop then
    events.stop_signal = events.stop_signal or event.number
    events.is_orphaned = events.is_orphaned or event.number == supervisor.signals.KILL
  end
  return events.listener and events.listener(event)
end

---As if the front process had been killed.
function events.orphan()
  dispatch { kind = "signal", number = supervisor.signals.KILL, asks_to_stop = true }
end

---@param condition fun(): any
---@param seconds? number
---@return any result The condition's last.
function events.wait_until(condition, seconds)
  local deadline = system.clock() + (seconds or math.huge)
  while not condition() do
    local has_run, next_at = run_timers()
    local now = system.clock()
    for _, event in ipairs(supervisor.wait(has_run and 0 or math.min(deadline, next_at) - now)) do
      dispatch(event)
    end
    if now >= deadline then
      break
    end
  end
  return condition()
end

---@param seconds number
---@return integer? signal A request to stop, which cuts it short.
function events.pause(seconds)
  return events.wait_until(function()
    return events.stop_signal
  end, seconds)
end

return events
