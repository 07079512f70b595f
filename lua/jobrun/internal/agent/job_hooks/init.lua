-- A supervisor's handle on the process of its job hooks. That is started with a run's first attempt, is supervised as a
-- rank is, and lasts for the run. Nothing here waits for it.
local control = require "jobrun.internal.c.control"
local frames = require "jobrun.internal.report.frames"
local host = require "jobrun.internal.agent.job_hooks.host"
local link = require "jobrun.internal.wire.link"
local load_code = require "jobrun.internal.config.load_code"
local local_ranks = require "jobrun.internal.c.local_ranks"
local loop = require "jobrun.internal.loop"
local net = require "jobrun.internal.c.net"
local signal_name = require "jobrun.internal.report.signal_name"
local supervisor = require "jobrun.internal.c.supervisor"

local job_hooks = {}

local KILL = supervisor.signals.KILL
local SECONDS_FOR_STACK, SECONDS_TO_EXIT = 0.2, 3

---What a call comes to.
---@class jobrun.HookAnswer
---@field problem? string The hook's error, which names it.
---@field was_cut_short? boolean It didn't return in time; `problem` says where it was.
---@field command? string[]
---@field variables? jobrun.Variable[]
---@field decision? "restart"|"fail"
---@field changes? jobrun.OptChange[]

---@class jobrun.HookProcess
---@field control jobrun.Control
---@field handle jobrun.LocalRanks
---@field pid integer
---@field link jobrun.Link
---@field exits jobrun.Subscription
---@field callers fun(answer: jobrun.HookAnswer)[] In the order of their calls.
---@field cut_short? string Why it is being killed.
---@field is_dismissed? boolean

---@class jobrun.JobHooksHandle
---@field hooks jobrun.JobHooks
---@field private dir string
---@field private is_leaders boolean
---@field private children table<integer, true>
---@field private process? jobrun.HookProcess
---@field private facts table The current attempt's.
---@field private send? fun(message: table) To the coordinator, about the current attempt.
local Handle = {}
Handle.__index = Handle

---@param process jobrun.HookProcess
---@return string name That of the hook that it is in.
---@return string place Where that was last seen, as the end of a sentence.
local function whereabouts(process)
  local cell = process.control:rank(0, true)
  local stack, name = frames.of_lua(cell.stack), load_code.JOB_HOOKS[cell.step]
  return name and "the job hook " .. name or "the process of the job hooks",
    stack and ", at:\n\t" .. table.concat(stack, "\n\t") or ""
end

---@private
---@param process jobrun.HookProcess
---@param exit? jobrun.ProcessEvent None if it could not be killed.
function Handle:forget(process, exit)
  if self.process ~= process then
    return
  end
  local problem = process.cut_short
  if not problem and exit then
    local name, place = whereabouts(process)
    local how = exit.signal and "was killed by " .. signal_name(exit.signal) or "exited with status " .. exit.code
    problem = ("%s %s%s"):format(name, how, place)
  end
  self.process, self.children[process.pid] = nil, nil
  process.exits:cancel()
  process.link:close()
  process.handle:close()
  process.control:close()
  if #process.callers == 0 and not process.cut_short and not process.is_dismissed then
    self:request("fail", problem)
  end
  for _, caller in ipairs(process.callers) do
    caller { problem = problem, was_cut_short = process.cut_short ~= nil }
  end
end

---@param action "succeed"|"fail"
---@param reason? string
function Handle:request(action, reason)
  assert(self.send) { kind = "request", action = action, reason = reason }
end

---@private
---@param process jobrun.HookProcess
function Handle:listen(process)
  local id = process.handle:id()
  process.exits = loop.subscribe("exit", function(event)
    if event.owner == id then
      -- Its last messages may still be unread.
      process.link:receive()
      self:forget(process, event)
    end
  end)
  function process.link.on_message(message)
    if message.kind == "request" then
      self:request(message.action, message.reason)
    elseif process.callers[1] and not process.cut_short then
      table.remove(process.callers, 1)(message)
    end
  end
end

---@private
---@return string? problem
function Handle:spawn()
  local shared, problem = control.create({ { domain = 0 } }, 1, 0)
  local ends, reason = net.pair()
  if not shared or not ends then
    return "cannot start the job hooks: " .. (problem or reason)
  end
  local follows = self.is_leaders and host.files_to_follow(self.hooks, self.dir) or {}
  local output = { rank = 0, name = "jobrun:hooks", reads_stdin = false, shows_stdout = true, shows_stderr = true }
  net.pass_to_rank(ends[2], 0)
  local handle
  handle, problem = local_ranks.spawn(shared, { output }, nil, function()
    return host.serve(ends[2], self.hooks, self.dir, self.is_leaders, follows)
  end)
  net.close(ends[2])
  local process = { control = shared, handle = handle, pid = handle:pid(0), callers = {} }
  process.link = link.new(ends[1], "job_hooks")
  self.process, self.children[process.pid] = process, true
  self:listen(process)
  if problem then
    process.is_dismissed = true
    self:forget(process)
    return "for the job hooks, " .. problem
  end
end

---@param message table
---@param on_answer fun(answer: jobrun.HookAnswer) Always called, and later.
function Handle:call(message, on_answer)
  if self.process then
    table.insert(self.process.callers, on_answer)
    self.process.link:send(message)
  else
    loop.after(0, function()
      on_answer { problem = "the process of the job hooks is gone", was_cut_short = true }
    end)
  end
end

---Tells the hooks of an attempt. If their process was lost, they get a new one. Not in a task.
---@param facts table As wire/messages.lua declares `begin`.
---@param send fun(message: table)
---@return string? problem
function Handle:begin(facts, send)
  self.facts, self.send = facts, send
  return self:revive()
end

---Not in a task.
---@return string? problem
function Handle:revive()
  local problem
  if not self.process then
    problem = self:spawn()
  end
  if not problem then
    self:call(self.facts, function(answer)
      if answer.problem and not answer.was_cut_short then
        self:request("fail", answer.problem)
      end
    end)
  end
  return problem
end

---@private
---@param process jobrun.HookProcess
function Handle:kill(process)
  if self.process == process then
    process.handle:signal(0, KILL, true)
    loop.after(SECONDS_TO_EXIT, function()
      self:forget(process)
    end)
  end
end

---Kills the process, if a call is still waiting for it. That is then answered with where its hook was.
---@param why string As in "was cut short".
function Handle:give_up(why)
  local process = self.process
  if not process or #process.callers == 0 or process.cut_short then
    return
  end
  process.cut_short = "a job hook " .. why
  process.handle:ask_stack(0, false)
  loop.after(SECONDS_FOR_STACK, function()
    if self.process == process then
      local name, place = whereabouts(process)
      process.cut_short = ("%s %s%s"):format(name, why, place)
      self:kill(process)
    end
  end)
end

---The run is over. The process gets a moment to close its files.
function Handle:close()
  local process = self.process
  if not process or process.is_dismissed then
    return
  end
  process.is_dismissed = true
  if #process.callers > 0 then
    return self:give_up "was cut short"
  end
  process.link:close()
  loop.after(SECONDS_TO_EXIT, function()
    self:kill(process)
  end)
end

---@return boolean
function Handle:is_closed()
  return self.process == nil
end

---@param hooks jobrun.JobHooks
---@param dir string
---@param is_leaders boolean
---@param children table<integer, true> As in jobrun.AgentSetup.
---@return jobrun.JobHooksHandle
function job_hooks.new(hooks, dir, is_leaders, children)
  return setmetatable({ hooks = hooks, dir = dir, is_leaders = is_leaders, children = children }, Handle)
end

return job_hooks
