-- The connection from one Python below a rank. The other side is python/startup/jobrun_probe.py.
local json_reader = require "jobrun.internal.data.json_reader"
local loop = require "jobrun.internal.loop"
local messages = require "jobrun.internal.wire.messages"
local native = require "jobrun.internal.c.python"
local net = require "jobrun.internal.c.net"
local plain = require "jobrun.internal.data.plain"
local python_frames = require "jobrun.internal.base.python_frames"
local system = require "jobrun.internal.c.system"
local user_error = require "jobrun.internal.base.user_error"

local probe = {}

local LONGEST_LINE, MOST_STACK_LINES = 4 * 1024 * 1024, 2000
local SOURCE = { name = "a rank's Python", layer = 0 }
-- A thread that has not answered by then most likely can't get the GIL.
local SECONDS_FOR_THREAD = 0.5
-- faulthandler doesn't mark a stack's end.
local SECONDS_OF_QUIET = 0.05

---@class jobrun.Look: jobrun.TorchFacts
---@field stack string[]
---@field occasion "question"|"wait"|"error"

---@class jobrun.Probe
---@field fd? integer Nil once its Python has gone.
---@field pid integer
---@field is_trainer? boolean It has called init_process_group.
---@field has_thread? boolean
---@field answer? jobrun.Look To the last question.
---@field last_wait? jobrun.Look At its last long wait, or at the error that ended it.
---@field on_message fun(message: table)
---@field private unread string
---@field private written string[] faulthandler's lines, since the last question.
---@field private written_at number
---@field private question? {at: number, was_signalled: boolean?}
local Probe = {}
Probe.__index = Probe

function Probe:close()
  if self.fd then
    loop.close(self.fd)
  end
  self.fd, self.has_thread = nil, nil
end

---@private
---@param message table
function Probe:take(message)
  if message.kind == "watching" then
    self.is_trainer, self.has_thread = true, true
  elseif message.kind == "finished" or message.occasion == "error" then
    self.has_thread = nil
  end
  if message.occasion == "question" then
    self.answer = message
  elseif message.kind == "look" then
    self.last_wait = message
  end
  self.on_message(message)
end

---A line that was cut short is dropped: a probe never waits for its agent.
---@private
---@param line string
function Probe:take_line(line)
  if not line:find "^{" then
    self.written[math.min(#self.written + 1, MOST_STACK_LINES)], self.written_at = line, system.clock()
    return
  end
  local node = user_error.catch(json_reader.read, line, SOURCE)
  local message = node and plain.from_node(node)
  if messages.is_declared("inspector", message) then
    self:take(message)
  end
end

---Takes what has come.
function Probe:receive()
  while self.fd do
    local bytes = net.read(self.fd)
    if not bytes or #self.unread > LONGEST_LINE then
      return self:close()
    elseif bytes == "" then
      return
    end
    local unread, at = self.unread .. bytes, 1
    while unread:find("\n", at, true) do
      local stop = unread:find("\n", at, true)
      self:take_line(unread:sub(at, stop - 1))
      at = stop + 1
    end
    self.unread = unread:sub(at)
  end
end

---Needs no GIL, but cuts short a system call that isn't restarted. So the thread is asked first, if there is one.
function Probe:signal()
  if self.fd and self.question and not self.question.was_signalled then
    self.question.was_signalled = true
    native.signal(self.pid, native.PROBE)
  end
end

---@param wants_stack boolean
function Probe:ask(wants_stack)
  if not self.fd then
    return
  end
  self.answer, self.written = nil, {}
  self.question = { at = system.clock(), was_signalled = not wants_stack }
  if self.has_thread then
    net.write(self.fd, "?")
  else
    self:signal()
  end
end

---@return boolean
function Probe:has_answered()
  if self.answer or not self.fd or not self.question then
    return true
  elseif self.has_thread and system.clock() - self.question.at > SECONDS_FOR_THREAD then
    self:signal()
  end
  return not self.has_thread and self.written[1] ~= nil and system.clock() - self.written_at > SECONDS_OF_QUIET
end

---@return string[]? frames At the last question, or at a crash since.
function Probe:stack()
  local written = python_frames.parse(table.concat(self.written, "\n"))
  if self.answer and (self.fd or not written) then
    return python_frames.without_jobrun(self.answer.stack)
  end
  return written
end

---@param fd integer
---@param pid integer
---@return jobrun.Probe
function probe.new(fd, pid)
  local self = setmetatable({ fd = fd, pid = pid, unread = "", written = {}, written_at = 0 }, Probe)
  loop.watch(fd, function()
    self:receive()
  end)
  return self
end

return probe
