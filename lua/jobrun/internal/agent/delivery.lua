-- Sends a signal to a program's processes, so that each gets it once.
local loop = require "jobrun.internal.loop"
local process = require "jobrun.internal.c.process"
local process_facts = require "jobrun.internal.agent.process_facts"
local recipients = require "jobrun.internal.agent.recipients"
local supervisor = require "jobrun.internal.c.supervisor"
local system = require "jobrun.internal.c.system"

local delivery = {}

local SIGNALS = supervisor.signals
local SHORTEST_PAUSE, LONGEST_PAUSE = 0.001, 0.05
-- For processes to stop, and then for traps to run.
local LONGEST_HOLD = 2

---Processes that aren't the supervisor's children tell it nothing, so it has to look.
---@param condition fun(): boolean
---@param seconds number
---@param action fun() Also when the time is over.
function delivery.when(condition, seconds, action)
  local began = system.clock()
  local function look()
    local waited = system.clock() - began
    if waited > seconds or condition() then
      return action()
    end
    loop.after(math.min(SHORTEST_PAUSE + waited / 16, LONGEST_PAUSE), look)
  end
  look()
end

---@param list jobrun.Recipient[]
---@param signal integer
function delivery.to_each(list, signal)
  for _, recipient in ipairs(list) do
    if recipients.state(recipient) then
      process.signal(recipient.pid, signal)
    end
  end
end

---@param list jobrun.Recipient[]
---@return boolean
local function have_stopped(list)
  for _, recipient in ipairs(list) do
    local state = recipients.state(recipient)
    if state == "R" or state == "S" then
      return false
    end
  end
  return true
end

---@param pid integer
---@return boolean is_busy It, or a process below it.
local function is_busy(pid)
  local state = process_facts.state(pid)
  if state == "R" or state == "D" then
    return true
  elseif state == "T" then
    return false
  end
  for _, child in ipairs(supervisor.children(pid)) do
    if is_busy(child) then
      return true
    end
  end
  return false
end

---@param traps jobrun.Recipient[]
---@return fun(): boolean have_run
local function watch_traps(traps)
  local calm_looks = 0
  return function()
    calm_looks = calm_looks + 1
    for _, trap in ipairs(traps) do
      if is_busy(trap.pid) then
        calm_looks = 0
      end
    end
    -- One look may miss a shell that its command is just waking.
    return calm_looks >= 2
  end
end

---A trap may pass the signal on, or not. The processes below it are stopped while it runs, so that its copy and ours
---are pending together, and the kernel makes one of them.
---@param list jobrun.Recipient[]
---@param signal integer
---@param seconds number How long that may take.
function delivery.once(list, signal, seconds)
  local traps, held, others = {}, {}, {}
  for _, recipient in ipairs(list) do
    if recipient.role == "trap" then
      table.insert(traps, recipient)
    elseif recipient.is_below_trap then
      table.insert(held, recipient)
    else
      table.insert(others, recipient)
    end
  end
  seconds = math.min(seconds / 2, LONGEST_HOLD)
  delivery.to_each(others, signal)
  delivery.to_each(held, SIGNALS.STOP)
  local function are_held()
    return have_stopped(held)
  end
  delivery.when(are_held, seconds, function()
    delivery.to_each(traps, signal)
    delivery.to_each(held, signal)
    if held[1] then
      delivery.when(watch_traps(traps), seconds, function()
        delivery.to_each(held, SIGNALS.CONT)
      end)
    end
  end)
end

return delivery
