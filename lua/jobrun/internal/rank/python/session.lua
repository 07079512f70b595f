-- The conversation with a rank's Python: one call at a time, Python's own requests meanwhile, and its end.
local codec = require "jobrun.internal.rank.python.codec"
local native = require "jobrun.internal.c.python"
local python_start = require "jobrun.internal.rank.python.start"
local rank = require "jobrun.internal.c.rank"
local stack = require "jobrun.internal.rank.python.stack"
local supervisor = require "jobrun.internal.c.supervisor"
local system = require "jobrun.internal.c.system"
local text = require "jobrun.internal.base.text"

local session = {}

local PROTOCOL = 1
-- After a failure, a Python that is stuck in C most likely waits for the rank that failed.
local SECONDS_TO_HEAR = 2
-- How long a rank that has only lost a peer waits for that peer's own report.
local SECONDS_FOR_CULPRIT = 5

---How Python left a hook for good: by `sys.exit`, or by its death.
---@class jobrun.PythonEnd
---@field message string
---@field code integer
---@field is_own boolean It came before any interrupt.

---@class jobrun.PythonSession
---@field private ctx jobrun.Context
---@field private world jobrun.Comm
---@field private stack_file string
---@field private pid? integer Once it has said hello.
---@field private interrupt? {reason: string, at: number, was_heard: boolean?}
---@field private was_killed? boolean
---@field private has_finished? boolean Its exit handlers have run, and how it ends no longer matters.
---@field private has_died? boolean
---@field private is_in_call? boolean
---@field private is_joining? boolean Its latest call is `init_torch`, which has nothing to save and may wait for a peer that has left.
---@field last_end? jobrun.PythonEnd
---@field failure? jobrun.PythonEnd The first that was reported as the rank's failure.
local Session = {}
Session.__index = Session

---Python's requests, which are collectives.
---@type table<string, fun(ctx: jobrun.Context, world: jobrun.Comm, request: table): table>
local requests = {}

function requests.should_stop(ctx)
  return { value = ctx:should_stop() }
end

function requests.gather(_, world, request)
  local texts = world:allgather_value(request.text)
  if request.to_all or world.rank == 0 then
    return { texts = setmetatable(texts, codec.Fields) }
  end
  return {}
end

---@private
---@param request table
function Session:serve(request)
  local ok, answer = pcall(requests[request.kind], self.ctx, self.world, request)
  if not ok then
    local problem = tostring(answer):gsub("^jobrun/[%w_/]+%.lua:%d+: ", "")
    answer = { problem = problem, is_interrupt = rank.was_interrupted() }
  end
  answer.kind = "answer"
  native.send(codec.encode(answer))
end

---Passes an interrupt on to Python, once. Its call then has until the grace runs out.
---@private
function Session:watch_for_interrupt()
  local reason, is_failure = rank.interruption()
  if not reason then
    return
  elseif not self.interrupt then
    self.interrupt = { reason = reason, at = system.clock() }
    if self.pid then
      native.signal(self.pid, native.INTERRUPT)
    end
  end
  local may_wait_in_vain = is_failure or self.is_joining
  local is_stuck = may_wait_in_vain
    and not self.interrupt.was_heard
    and system.clock() - self.interrupt.at > SECONDS_TO_HEAR
  if (is_stuck or not self.pid) and not self.was_killed then
    self.was_killed = true
    native.kill()
  end
end

---@private
---@return table? reply
---@return jobrun.PythonExit? exit
function Session:wait()
  while true do
    self:watch_for_interrupt()
    local bytes, exit = native.receive()
    if exit then
      return nil, exit
    elseif bytes then
      local message = codec.decode(bytes)
      if message.kind == "step" then
        rank.set_step(message.step)
      elseif message.kind == "heard" then
        self.interrupt.was_heard = true
      elseif message.kind == "finished" then
        self.has_finished = true
      elseif requests[message.kind] then
        self:serve(message)
      else
        return message
      end
    end
  end
end

---It is reported at once, since `pcall` can't undo it and peers may be failing in turn.
---@private
---@param message string
---@param code integer
---@param signal? integer
function Session:note_end(message, code, signal)
  self.last_end = { message = message, code = code, is_own = not rank.was_interrupted() }
  if code == 0 then
    return
  elseif self.last_end.is_own then
    self.failure = self.failure or self.last_end
    native.report_end(message, code, signal)
  elseif not self.was_killed then
    rank.log_late_error("after the interrupt: " .. message)
    -- The job's report is about something else, and whatever Python was saving is lost.
    if signal and signal ~= supervisor.signals.TERM then
      io.stderr:write(("jobrun: after the interrupt, %s\n"):format(message:match "^[^\n,]*"))
    end
  end
end

---@private
---@param exit jobrun.PythonExit
---@return string message
function Session:note_death(exit)
  local message
  if self.was_killed then
    message = ("Python was killed, as it did not hear the interrupt within %d s"):format(SECONDS_TO_HEAR)
  elseif not exit.signal then
    message = ("Python exited with status %d"):format(exit.code)
  elseif exit.signal == supervisor.signals.KILL then
    local peak = exit.peak_kib // 1024
    message = ("Python was killed by SIGKILL, which jobrun did not send; its peak memory was %d MiB"):format(peak)
  else
    local name = exit.signal_name and "SIG" .. exit.signal_name or "signal " .. exit.signal
    local frames = stack.read(self.stack_file) or {}
    message = "Python was killed by " .. name
    if #frames > 0 then
      message = message .. ", at:\n\t" .. table.concat(frames, "\n\t")
    end
  end
  self.has_died = true
  self:note_end(message, exit.code, exit.signal)
  return message
end

---The rank that crashed must be the first to report, though its peers may notice sooner.
local function wait_for_culprit()
  local deadline = system.clock() + SECONDS_FOR_CULPRIT
  while not rank.was_interrupted() and system.clock() < deadline do
    pcall(rank.sleep, 0.01)
  end
end

---@private
---@param frame string
---@return boolean ok
---@return any result Or the error's message.
function Session:exchange(frame)
  local earlier_interrupt = self.interrupt
  native.send(frame)
  local reply, exit = self:wait()
  local problem
  if not reply then
    problem = self:note_death(assert(exit))
  elseif reply.kind == "exit" then
    self:note_end(reply.text, reply.status)
    problem = reply.text
  elseif reply.kind ~= "result" then
    problem = reply.text
    if reply.has_lost_peer and self.world.size > 1 then
      wait_for_culprit()
    end
  end
  local has_raised = reply and reply.kind == "error"
  if self.interrupt ~= earlier_interrupt and not has_raised then
    return false, self.interrupt.reason
  elseif problem then
    return false, problem
  end
  return true, assert(reply).value
end

---@param request table
---@param on_sent fun()
---@return boolean ok
---@return any result Or the error's message.
function Session:call(request, on_sent)
  if self.has_died then
    return false, "this rank's Python is no longer running"
  elseif self.is_in_call then
    return false, "Python can't be called while it is in another call, as from a finalizer"
  end
  request.kind, request.is_late = "call", self.interrupt and true
  local ok, frame = pcall(codec.encode, request)
  if not ok then
    return false, frame
  end
  on_sent()
  self.is_in_call, self.is_joining = true, request.operation == "init_torch"
  local is_done, result = self:exchange(frame)
  self.is_in_call = false
  return is_done, result
end

---Lets Python run its exit handlers, and waits for its end.
---@param has_failed boolean
function Session:close(has_failed)
  if self.has_died then
    return
  end
  local was_interrupted = rank.was_interrupted()
  self.is_in_call = true
  native.send(codec.encode {
    kind = "close",
    is_orderly = not has_failed and not was_interrupted,
    -- The interrupt came between two calls, and Python's own handler has yet to learn of it.
    owes_interrupt = was_interrupted and not has_failed and not self.interrupt,
  })
  local _, exit
  repeat
    _, exit = self:wait()
  until exit
  if not self.has_finished then
    self:note_death(assert(exit))
  end
end

---@param command string The interpreter.
---@param stack_descriptor integer
function Session:await_hello(command, stack_descriptor)
  local hello, exit = self:wait()
  if self.was_killed then
    error(self.interrupt.reason, 0)
  elseif not hello then
    local message = "%s ended with status %d before it was ready; set launch.python to a Python 3.9 or later"
    error(message:format(text.quote(command), assert(exit).code), 0)
  elseif hello.protocol ~= PROTOCOL then
    native.kill()
    error(("%s has imported another version of the package jobrun; remove that one"):format(text.quote(command)), 0)
  end
  self.pid = hello.pid
  native.announce(hello.pid, stack_descriptor)
end

---Raises if Python can't be started. Nothing may interrupt this, or any method.
---@param launched jobrun.RankLaunch
---@param ctx jobrun.Context
---@param world jobrun.Comm
---@return jobrun.PythonSession
function session.open(launched, ctx, world)
  local stack_file, stack_descriptor = python_start.start(launched)
  local self = setmetatable({ ctx = ctx, world = world, stack_file = stack_file }, Session)
  self:await_hello(launched.run.python, stack_descriptor)
  return self
end

return session
