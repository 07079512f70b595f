-- `jobrun --ssh-node`: what ssh starts on a host. It forks the job, carries its streams and signals, and ends it
-- when the dispatcher is gone.
local link = require "jobrun.internal.wire.link"
local loop = require "jobrun.internal.loop"
local net = require "jobrun.internal.c.net"
local process = require "jobrun.internal.c.process"
local ssh_node = require "jobrun.internal.platform.ssh_node"
local supervisor = require "jobrun.internal.c.supervisor"
local system = require "jobrun.internal.c.system"
local text = require "jobrun.internal.base.text"
local user_error = require "jobrun.internal.base.user_error"

local relay = {}

relay.GREETING = "\njobrun: the relay is ready\n"

local BAD_INPUT = 2
local SECONDS_TO_BE_STARTED, SECONDS_TO_CLEAN_UP = 60, 10
-- How long a bar or a prompt waits for the rest of its line.
local LIVE_TEXT_SECONDS = 0.05
local LONGEST_LINE = 256 * 1024
local MOST_UNTAKEN_BYTES = 1024 * 1024

---@class jobrun.RelayedStream
---@field name "stdout"|"stderr"
---@field fd? integer
---@field held string An unended line, which another host's must not split.
---@field timer? jobrun.Timer

---@class jobrun.Relay
---@field link jobrun.Link To the dispatcher.
---@field notes jobrun.Link To the job.
---@field job jobrun.PipedChild
---@field streams jobrun.RelayedStream[]
---@field untaken integer Bytes of output that the dispatcher has yet to show.
---@field input table[] Messages that the job has yet to read.
---@field input_sent integer Of the first.
---@field has_closed_input? boolean
---@field is_started? boolean
---@field exit? jobrun.ProcessEvent
local Relay = {}
Relay.__index = Relay

---@param stream jobrun.RelayedStream
---@param length integer Of what is held.
function Relay:send_output(stream, length)
  if length > 0 then
    self.link:send { kind = "output", stream = stream.name, text = stream.held:sub(1, length) }
    stream.held, self.untaken = stream.held:sub(length + 1), self.untaken + length
  end
end

---@param stream jobrun.RelayedStream
---@return boolean has_read
function Relay:read_output(stream)
  local piece = stream.fd and net.read(stream.fd)
  if stream.fd and not piece then
    loop.close(stream.fd)
    stream.fd = nil
  end
  stream.held = stream.held .. (piece or "")
  local whole_lines = (stream.held:match("^.*\n()") or 1) - 1
  self:send_output(stream, piece and #stream.held < LONGEST_LINE and whole_lines or #stream.held)
  if stream.timer and whole_lines > 0 then
    stream.timer:cancel()
    stream.timer = nil
  end
  if stream.held ~= "" and not stream.timer then
    stream.timer = loop.after(LIVE_TEXT_SECONDS, function()
      stream.timer = nil
      if not (stream.fd and net.wait(stream.fd, 0)) then
        self:send_output(stream, #stream.held)
      end
    end)
  end
  return (piece or "") ~= ""
end

---While too much is untaken, the job finds its output read slowly, as by a slow terminal.
function Relay:watch_output()
  for _, stream in ipairs(self.streams) do
    if stream.fd and self.untaken > MOST_UNTAKEN_BYTES then
      loop.unwatch(stream.fd)
    elseif stream.fd then
      loop.watch(stream.fd, function()
        self:read_output(stream)
        self:watch_output()
      end)
    end
  end
end

function Relay:write_input()
  local fd = self.job.stdin
  if self.has_closed_input then
    return
  end
  while self.input[1] do
    local bytes = self.input[1].text
    if not bytes then
      self.has_closed_input = true
      return loop.close(fd)
    end
    self.input_sent = self.input_sent + (net.write(fd, bytes, self.input_sent) or #bytes - self.input_sent)
    if self.input_sent < #bytes then
      return loop.watch(fd, function()
        self:write_input()
      end, true)
    end
    self.link:send { kind = "taken", bytes = #bytes }
    self.input_sent = 0
    table.remove(self.input, 1)
  end
  loop.unwatch(fd)
end

---@param number integer
function Relay:signal(number)
  if not self.exit then
    process.signal(self.job.pid, number)
  end
end

---@param message table The dispatcher's.
function Relay:take(message)
  if message.kind == "signal" then
    self:signal(message.number)
  elseif message.kind == "taken" then
    self.untaken = self.untaken - message.bytes
    self:watch_output()
  elseif message.kind == "input" then
    table.insert(self.input, message)
    self:write_input()
  else
    self.notes:send(message)
  end
  if message.kind == "start" then
    self.is_started = true
    self.link:keep_alive(message.heartbeat_timeout)
  end
end

function Relay:subscribe()
  function self.link.on_message(message)
    self:take(message)
  end
  -- What the job has printed before a note comes before it.
  function self.notes.on_message(message)
    for _, stream in ipairs(self.streams) do
      self:read_output(stream)
    end
    self.link:send(message)
  end
  loop.subscribe("child", function(event)
    if event.number == self.job.pid then
      self.exit = event
    end
  end)
  loop.subscribe("signal", function(event)
    if event.asks_to_stop then
      self:signal(event.number)
    end
  end)
  loop.after(SECONDS_TO_BE_STARTED, function()
    if not self.is_started then
      self.link:close()
    end
  end)
  self:watch_output()
end

---In a task.
function Relay:see_job_out()
  loop.wait_until(function()
    return self.exit or not self.link.fd
  end)
  self:signal(supervisor.signals.KILL)
  -- A supervisor that has lost its front process ends its ranks, and stores the run's state.
  loop.wait_until(function()
    return not supervisor.children()[1]
  end, SECONDS_TO_CLEAN_UP)
  supervisor.end_descendants()
  self.notes:receive()
  for _, stream in ipairs(self.streams) do
    while self:read_output(stream) do
    end
    self:send_output(stream, #stream.held)
  end
  local exit = self.exit or { code = 1 }
  self.link:send { kind = "exit", code = exit.code, signal = exit.signal }
  loop.wait_until(function()
    return self.link:has_sent_all()
  end)
end

---In the job's process.
---@param fd integer
---@param run_command fun(words: string[]): integer
---@return integer status
local function become_job(fd, run_command)
  ssh_node.connect(fd)
  local start = ssh_node.hear()
  local _, reason = system.change_folder(start.folder)
  if reason then
    local message = "cannot enter the working directory %s: %s; put the job's files there, on every host"
    ssh_node.tell { kind = "refusal", reason = message:format(text.excerpt(start.folder, 1000), reason) }
    return BAD_INPUT
  end
  system.umask(start.umask)
  system.setenv("PWD", start.folder)
  for _, variable in ipairs(start.variables) do
    system.setenv(variable.name, variable.value)
  end
  ssh_node.place = { index = start.index, slots = start.slots, records = ssh_node.hear().records }
  return run_command(start.words)
end

---@generic T
---@param value? T
---@param reason? string
---@return T
local function needed(value, reason)
  return value or user_error.raise("cannot start the node: %s", reason)
end

---Returns in both processes.
---@param run_command fun(words: string[]): integer
---@return integer status
function relay.serve(run_command)
  -- A copy has the name of its descriptor.
  process.rename "jobrun"
  supervisor.adopt_orphans()
  local from_ssh, to_ssh, ends = needed(net.take_stream(0)), needed(net.take_stream(1)), needed(net.pair())
  net.pass_to_rank(ends[2], 0)
  local job = needed(process.fork())
  if job.pid == 0 then
    return become_job(ends[2], run_command)
  end
  net.close(ends[2])
  process.rename "jobrun:relay"
  supervisor.take_over()
  local self = setmetatable({ job = job, untaken = 0, input = {}, input_sent = 0 }, Relay)
  self.link, self.notes = link.new(from_ssh, "relay", to_ssh), link.new(ends[1], "dispatcher")
  self.streams = { { name = "stdout", fd = job.stdout, held = "" }, { name = "stderr", fd = job.stderr, held = "" } }
  self:subscribe()
  self.link:send(relay.GREETING)
  loop.run(function()
    self:see_job_out()
  end)
  return 0
end

return relay
