-- The command with `--hosts`. It starts a node on each host, and stands for them at the terminal. It is no node itself:
-- node 0 leads the job, and its exit status is this command's.
local input = require "jobrun.internal.ssh.input"
local log = require "jobrun.internal.base.log"
local loop = require "jobrun.internal.loop"
local output = require "jobrun.internal.ssh.output"
local session = require "jobrun.internal.ssh.session"
local supervisor = require "jobrun.internal.c.supervisor"

local dispatcher = {}

local FIRST_BACK_OFF, LONGEST_BACK_OFF = 1, 30
local SECONDS_TO_CANCEL = 3
-- Past ssh's own time-out, so that every host that can't be reached is named.
local SECONDS_TO_HEAR_ALL = 6

---@class jobrun.Dispatcher
---@field target jobrun.SshTarget
---@field sessions jobrun.SshSession[] Each host's latest.
---@field input jobrun.SshInput
---@field absent integer How many hosts have failed at their first start.
---@field code? integer Once the job is over.
---@field lacks_hosts? boolean
---@field is_impatient? boolean
local Dispatcher = {}
Dispatcher.__index = Dispatcher

---@param code integer
function Dispatcher:cancel_all(code)
  self.code = self.code or code
  for _, each in ipairs(self.sessions) do
    each:cancel()
  end
end

---A follower starts once node 0 listens. So a fault in the job itself is reported once.
---@param waiting jobrun.SshSession
function Dispatcher:let_go(waiting)
  local listens = self.sessions[1].told.listens
  if listens or waiting.index == 0 then
    waiting:send { kind = "go", records = { listens and listens.record } }
  end
end

---@param index integer
---@return jobrun.SshSession
function Dispatcher:new_session(index)
  local new = session.new(self.target, index)
  function new.on_open()
    self:let_go(new)
  end
  function new.on_message(message)
    if message.kind == "listens" then
      for place = 2, #self.sessions do
        self:let_go(self.sessions[place])
      end
    elseif message.kind == "output" and not new.is_cancelled then
      output.show(new, message)
    elseif message.kind == "reads_input" then
      self.input:give_to(new)
    elseif message.kind == "taken" then
      self.input:note_taken(new, message.bytes)
    end
  end
  self.sessions[index + 1] = new
  return new
end

---Once it is cancelled, only a host that is missing too is worth a line.
---@param ended jobrun.SshSession
---@return boolean?
function Dispatcher:is_news(ended)
  return not ended.is_cancelled or self.lacks_hosts and ended.ending.is_cut_off == true and ended.ending.problem ~= nil
end

---In a task.
---@param first jobrun.SshSession
function Dispatcher:attend_to_leader(first)
  local ending = first:run()
  if ending.problem and self:is_news(first) and ending.code - 128 ~= loop.stop_signal() then
    log.say({ ("%s: %s"):format(first.host, ending.problem) }, "bad")
  end
  self.lacks_hosts = self.lacks_hosts or ending.is_cut_off and not first.told.planned
  self.code = self.code or ending.code
  -- The others that have joined end by themselves, and may have more to say.
  for _, each in ipairs(self.sessions) do
    if not each.told.joined then
      each:cancel()
    end
  end
end

---In a task. A host has not even joined.
---@param failed jobrun.SshSession
function Dispatcher:do_without(failed)
  local ending = assert(failed.ending)
  local first = self.sessions[1]
  loop.wait_until(function()
    return not self.target.is_partial or first.told.planned or self.code
  end)
  if not self:is_news(failed) then
    return
  end
  self.absent = self.absent + 1
  local line = ending.problem and ("%s: %s"):format(failed.host, ending.problem)
  if #self.target.hosts - self.absent >= ((first.told.planned or {}).least or self.target.least) and not self.code then
    return log.warn("%s; the job goes on without it", line or failed.host .. " has not joined")
  end
  log.say({ line }, "bad")
  self.lacks_hosts = true
  self:cancel_all(math.max(ending.code, 1))
end

---In a task. Node 0 reports a node that is lost; if the job can take it back, it is started again.
---@param current jobrun.SshSession
function Dispatcher:attend_to_follower(current)
  local first, pause = self.sessions[1], FIRST_BACK_OFF
  current:run()
  if not current.told.joined then
    self:do_without(current)
  end
  local function is_over()
    return self.code or loop.stop_signal()
  end
  while not current.told.dismissed and (current.told.joined or current.ending.is_cut_off) do
    pause = current.told.joined and FIRST_BACK_OFF or math.min(2 * pause, LONGEST_BACK_OFF)
    loop.wait_until(function()
      return first.told.planned
    end)
    if loop.wait_until(is_over, pause) or not first.told.planned.takes_returns then
      return
    end
    current = self:new_session(current.index)
    local ending = current:run()
    if not (current.told.joined or ending.is_cut_off or is_over()) then
      log.warn("%s could not join again: %s", current.host, ending.problem or ("it ended with status " .. ending.code))
    end
  end
end

---A stop goes to node 0 alone: to an elastic job, one for another node means that only that node leaves.
---@param event jobrun.ProcessEvent
function Dispatcher:take_signal(event)
  local first, signal = self.sessions[1], { kind = "signal", number = event.number }
  -- Schedulers signal every process, so only the front's copies count as key presses.
  local asks_to_stop = event.asks_to_stop and (event.from_front or event.number ~= supervisor.signals.INT)
  if loop.is_orphaned() or asks_to_stop and (self.code or not first:is_open()) then
    self.is_impatient = true
    self:cancel_all(128 + event.number)
  elseif asks_to_stop then
    first:send(signal)
  elseif event.from_front then
    for _, each in ipairs(self.sessions) do
      if each.told.joined or each == first and each.told.planned then
        each:send(signal)
      end
    end
  end
end

---@param test fun(each: jobrun.SshSession): any
---@return fun(): boolean holds_for_none
function Dispatcher:none(test)
  return function()
    for _, each in ipairs(self.sessions) do
      if test(each) then
        return false
      end
    end
    return true
  end
end

---In a task.
function Dispatcher:wait_for_the_end()
  loop.wait_until(function()
    return self.code
  end)
  loop.wait_until(
    self:none(function(each)
      return each.is_logging_in and self.lacks_hosts and not self.is_impatient
    end),
    SECONDS_TO_HEAR_ALL
  )
  loop.wait_until(self:none(function(each)
    return each:is_open() and not each.is_cancelled
  end))
  loop.wait_until(
    self:none(function(each)
      return each:is_open()
    end),
    SECONDS_TO_CANCEL
  )
end

---In a task.
---@param target jobrun.SshTarget
---@return integer status
function dispatcher.run(target)
  local self = setmetatable({ target = target, sessions = {}, input = input.new(), absent = 0 }, Dispatcher)
  for index = 0, #target.hosts - 1 do
    local new = self:new_session(index)
    loop.start_task(function()
      return (index == 0 and self.attend_to_leader or self.attend_to_follower)(self, new)
    end)
  end
  local _ <close> = loop.subscribe("signal", function(event)
    self:take_signal(event)
  end)
  self:wait_for_the_end()
  supervisor.end_descendants()
  return assert(self.code)
end

return dispatcher
