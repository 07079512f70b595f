-- The process's one event loop: descriptors, timers, signals and the ranks' exits.
-- Callbacks never wait. What reads better as a sequence is a task: a coroutine, which waits by yielding to the loop.
local lazy = require "jobrun.internal.base.lazy"
local subscribers = require "jobrun.internal.loop.subscribers"
local supervisor = require "jobrun.internal.c.supervisor"
local system = require "jobrun.internal.c.system"
local timers = require "jobrun.internal.loop.timers"
local user_error = require "jobrun.internal.base.user_error"

local net = lazy "jobrun.internal.c.net"

local loop = {}

local KILL = supervisor.signals.KILL

---@class jobrun.Task
---@field thread thread
---@field is_ready? fun(): any Absent before its first turn.

---@type jobrun.Task[]
local tasks = {}
---@type table<integer, fun()>
local watchers = {}
local pending_timers, listeners = timers.new(), subscribers.new()
---@type integer?
local stop_signal
local is_orphaned = false
---@type (fun(signal: integer): boolean)?
local is_further_stop_signal

---@return integer? signal The first that asked this process to stop.
function loop.stop_signal()
  return stop_signal
end

---@param test fun(signal: integer): boolean Whether one other than TERM, INT, HUP and QUIT asks to stop, as it comes.
function loop.stop_also_at(test)
  is_further_stop_signal = test
end

---@return boolean is_orphaned The front process was killed, so nobody is waiting for this one.
function loop.is_orphaned()
  return is_orphaned
end

---@param kind "signal"|"exit"|"child"|"traceback"|"news"|"slow_disk"
---@param action fun(event: jobrun.ProcessEvent)
---@return jobrun.Subscription
function loop.subscribe(kind, action)
  return listeners:add(kind, action)
end

---@param fd integer
---@param action fun() Called when it can be read, or written if that was asked for.
---@param for_writing? boolean
function loop.watch(fd, action, for_writing)
  watchers[fd] = action
  local _, reason = supervisor.watch(fd, for_writing)
  if reason then
    user_error.raise("cannot wait for a connection: %s", reason)
  end
end

---@param fd integer
function loop.unwatch(fd)
  watchers[fd] = nil
  supervisor.unwatch(fd)
end

---@param fd integer
function loop.close(fd)
  loop.unwatch(fd)
  net.close(fd)
end

---@param seconds number With 0, it runs next, outside any task or callback.
---@param action fun()
---@return jobrun.Timer
function loop.after(seconds, action)
  return pending_timers:add(system.clock() + seconds, action)
end

---@param event jobrun.ProcessEvent
local function dispatch(event)
  if event.kind == "ready" then
    local action = watchers[event.number]
    if action then
      action()
    end
    return
  end
  if event.kind == "signal" and is_further_stop_signal then
    event.asks_to_stop = event.asks_to_stop or is_further_stop_signal(event.number)
  end
  if event.asks_to_stop then
    stop_signal = stop_signal or event.number
    is_orphaned = is_orphaned or event.number == KILL
  end
  listeners:publish(event)
end

---As if the front process had been killed.
function loop.orphan()
  dispatch { kind = "signal", number = KILL, asks_to_stop = true }
end

---@param work fun()
function loop.start_task(work)
  local thread = coroutine.create(function()
    -- Caught here, so that the task's `<close>` variables are closed and its traceback is kept.
    local _, problem = user_error.catch(work)
    if problem then
      user_error.raise("%s", problem)
    end
  end)
  table.insert(tasks, { thread = thread })
end

---In a task.
---@param condition fun(): any Asked whenever something has happened.
---@param seconds? number
---@return any result The condition's last.
function loop.wait_until(condition, seconds)
  if condition() then
    return condition()
  end
  local is_late = false
  local timer = loop.after(seconds or math.huge, function()
    is_late = true
  end)
  coroutine.yield(function()
    return is_late or condition()
  end)
  timer:cancel()
  return condition()
end

---In a task.
---@param seconds number
---@return integer? signal A request to stop, which cuts it short.
function loop.pause(seconds)
  return loop.wait_until(loop.stop_signal, seconds)
end

---@return boolean has_run
local function run_tasks()
  local waiting, has_run = tasks, false
  tasks = {}
  for _, task in ipairs(waiting) do
    if not task.is_ready or task.is_ready() then
      local ok, result = coroutine.resume(task.thread)
      if not ok then
        error(result, 0)
      end
      task.is_ready, has_run = result, true
    end
    if coroutine.status(task.thread) ~= "dead" then
      table.insert(tasks, task)
    end
  end
  return has_run
end

---Turns the loop until `main`, as a task, has returned.
---@param main fun(): any?
---@return any result
function loop.run(main)
  local is_done, result = false, nil
  loop.start_task(function()
    result = main()
    is_done = true
  end)
  while true do
    local has_run_timers = pending_timers:run_due(system.clock())
    local has_run_tasks = run_tasks()
    if is_done then
      return result
    end
    local seconds = pending_timers:next_at() - system.clock()
    if has_run_timers or has_run_tasks then
      seconds = 0
    end
    for _, event in ipairs(supervisor.wait(seconds)) do
      dispatch(event)
    end
  end
end

return loop
