-- One supervisor's part in the job. It carries out the coordinator's orders on its own ranks, takes this process's
-- signals, and tells the coordinator what happens. It never waits.
local attempt = require "jobrun.internal.agent.attempt"
local fs = require "jobrun.internal.base.fs"
local lazy = require "jobrun.internal.base.lazy"
local loop = require "jobrun.internal.loop"
local start_attempt = require "jobrun.internal.agent.start_attempt"
local supervisor = require "jobrun.internal.c.supervisor"
local user_error = require "jobrun.internal.base.user_error"

local broadcasts = lazy "jobrun.internal.agent.broadcasts"

local agent = {}

local SIGNALS = supervisor.signals
local SECONDS_BETWEEN_LOOKS = 0.1

---@type table<jobrun.Agent, true>
local open_agents = {}

---The coordinator's order to start an attempt.
---@class jobrun.Start
---@field kind "start"
---@field attempt integer Counts the job's attempts, through all its runs.
---@field layout jobrun.LayoutEntry[]
---@field run integer Its number in a sweep.
---@field dir string
---@field restarts integer Of this run, so far.
---@field counted_restarts integer Those that followed a failure, and not a change of size.
---@field resumed boolean
---@field nonce string
---@field port integer A free one on the leader's machine, for programs that meet over TCP.
---@field device "cpu"|"cuda"
---@field uses_mpi boolean
---@field awaits_go boolean The agent says when its job hooks are `ready`, and no rank starts before all are.
---@field is_afresh boolean The checkpoints are to be set aside.
---@field description? string The leader's, as YAML. This and the rest are there only for other nodes.
---@field args_text? string The leader's, to compare.
---@field choices? string[] The same.
---@field replaced? jobrun.Replaced[]
---@field is_private? boolean
---@field probe? string A new name in the run directory, by which a node finds out whether it has the leader's disk.

---@class jobrun.AgentSetup
---@field index integer
---@field send fun(message: table) To the coordinator.
---@field work_for fun(start: jobrun.Start): jobrun.Work It may raise a user error.
---@field children table<integer, true> By pid: those that the end of an attempt leaves alone.

---@class jobrun.Agent
---@field stop_signal? integer It holds for all later attempts.
---@field is_impatient? boolean Ctrl-C was pressed again when there were no ranks to kill.
---@field private setup jobrun.AgentSetup
---@field package attempt? jobrun.Attempt
---@field private surviving_ranks integer
---@field private has_seen_ctrl_c? boolean
---@field package signals jobrun.Subscription
local Agent = {}
Agent.__index = Agent

---@package
---@param message table
function Agent:send(message)
  message.origin = self.setup.index
  self.setup.send(message)
end

---@return boolean
function Agent:is_in_attempt()
  return self.attempt ~= nil
end

---@return boolean is_idle Not even a rank that could not be killed is left.
function Agent:is_idle()
  return not self.attempt and self.surviving_ranks == 0
end

---It has had SIGKILL, and goes once the kernel lets it.
---@private
---@param survivor jobrun.Survivor
function Agent:watch_survivor(survivor)
  self.setup.children[survivor.pid] = true
  loop.after(SECONDS_BETWEEN_LOOKS, function()
    if fs.kind("/proc/" .. survivor.pid) then
      return self:watch_survivor(survivor)
    end
    self.setup.children[survivor.pid] = nil
    if survivor.rank then
      self.surviving_ranks = self.surviving_ranks - 1
      if self:is_idle() then
        self:send { kind = "idle" }
      end
    end
  end)
end

---@private
---@param message table The attempt's.
function Agent:pass_on(message)
  if message.kind == "stop" and not message.only_attempt then
    self.stop_signal = self.stop_signal or message.signal
  elseif message.kind == "done" then
    self.attempt = nil
    for _, survivor in ipairs(message.survivors) do
      if survivor.rank then
        self.surviving_ranks = self.surviving_ranks + 1
      end
      self:watch_survivor(survivor)
    end
  end
  self:send(message)
end

---@private
---@param start jobrun.Start
function Agent:start(start)
  local function send(message)
    message.attempt = start.attempt
    self:pass_on(message)
  end
  if not self:is_idle() then
    local problem = "its ranks of the last attempt have not ended"
    return self:send {
      kind = "done",
      attempt = start.attempt,
      problem = problem,
      ranks = {},
      survivors = {},
      log_errors = {},
    }
  end
  local work, problem = user_error.catch(self.setup.work_for, start)
  if not work then
    return send { kind = "done", problem = problem, ranks = {}, survivors = {}, log_errors = {} }
  end
  local current = attempt.new(start, work, self.setup.children, send)
  self.attempt = current
  if loop.is_orphaned() then
    current:obey { kind = "abandon" }
  elseif self.stop_signal then
    current:obey { kind = "stop", signal = self.stop_signal }
  end
  start_attempt(current)
end

---@param order table The coordinator's. Without `attempt`, it is for whichever is running.
function Agent:obey(order)
  if order.kind == "start" then
    return self:start(order)
  elseif order.kind == "stop" and not order.only_attempt then
    self.stop_signal = self.stop_signal or order.signal
  end
  if self.attempt and (order.attempt or self.attempt.id) == self.attempt.id then
    self.attempt:obey(order)
  end
end

---As a signal does.
---@param signal integer
function Agent:request_stop(signal)
  -- Running ranks are asked first, since only they can tell whether they will stop by themselves.
  if not (self.attempt and self.attempt:is_running()) then
    self:send { kind = "stop", signal = signal, is_after_exits = self.attempt and self.attempt.phase == "closing" }
  end
  self:obey { kind = "stop", signal = signal }
end

---@package
---@param event jobrun.ProcessEvent
function Agent:take_signal(event)
  local number, current = event.number, self.attempt
  -- Schedulers signal every process, so only the front's copies count as key presses.
  local is_ctrl_c = number == SIGNALS.INT and event.from_front
  if number == SIGNALS.KILL then
    self.stop_signal = self.stop_signal or number
    self:send { kind = "orphaned" }
    self:obey { kind = "abandon" }
  elseif is_ctrl_c and self.has_seen_ctrl_c then
    self.is_impatient = not current
    self:send { kind = "kill" }
    self:obey { kind = "kill" }
  elseif event.asks_to_stop or current and current:is_stop_signal(number) then
    self.has_seen_ctrl_c = self.has_seen_ctrl_c or is_ctrl_c
    self:request_stop(number)
  elseif number == SIGNALS.TSTP or number == SIGNALS.CONT then
    self:obey { kind = "suspend", is_suspended = number == SIGNALS.TSTP }
  elseif current and current:is_running() then
    broadcasts.unless_to_all(event, function()
      current:obey { kind = "signal", signal = number }
    end)
  end
end

function Agent:close()
  self.signals:cancel()
  open_agents[self] = nil
end
Agent.__close = Agent.close

---@param setup jobrun.AgentSetup
---@return jobrun.Agent closable
function agent.new(setup)
  local self = setmetatable({ setup = setup, surviving_ranks = 0 }, Agent)
  self.signals = loop.subscribe("signal", function(event)
    self:take_signal(event)
  end)
  open_agents[self] = true
  return self
end

---@param signal integer
---@return boolean is_for_ranks Some attempt in this process doesn't take it as a request to stop.
function agent.is_for_ranks(signal)
  for open in pairs(open_agents) do
    if open.attempt and not open.attempt:is_stop_signal(signal) then
      return true
    end
  end
  return false
end

return agent
