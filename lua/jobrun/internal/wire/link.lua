-- A connection that carries messages: each is a 32-bit length and then plain data.
local loop = require "jobrun.internal.loop"
local net = require "jobrun.internal.c.net"
local messages = require "jobrun.internal.wire.messages"
local values = require "jobrun.internal.data.values"

local link = {}

local MIB = 1024 * 1024
local LONGEST_FRAME = {
  acceptor = 16384,
  connector = 16384,
  coordinator = 32 * MIB,
  agent = 128 * MIB,
  job_hooks = 128 * MIB,
  program_server = 17 * MIB,
  relay = 16 * MIB,
  dispatcher = MIB,
  status_server = 1024,
  status_client = 128 * MIB,
}
local BEATS_PER_TIMEOUT = 5

---@class jobrun.Link
---@field fd? integer Nil once it is closed.
---@field package out integer The one that it writes to: `fd`, or the other pipe of a pair.
---@field reader string Which messages it takes; see messages.lua.
---@field on_message? fun(message: table)
---@field on_close? fun(reason: string) Not after `close`.
---@field reason? string Why it ended.
---@field package pieces string[]
---@field package held integer
---@field package needed integer
---@field package outbox string[]
---@field package sent integer Of the first frame there.
---@field package is_blocked? boolean
---@field package silent_beats integer
local Link = {}
Link.__index = Link

function Link:close()
  if self.fd then
    loop.close(self.fd)
    if self.out ~= self.fd then
      loop.close(self.out)
    end
  end
  self.fd, self.outbox = nil, {}
end

---@package
---@param reason string
function Link:fail(reason)
  if self.fd then
    self:close()
    self.reason = reason
    if self.on_close then
      self.on_close(reason)
    end
  end
end

---A failure here is left for the reader to find, after the messages that came before it.
---@package
function Link:flush()
  local outbox = self.outbox
  while self.fd and outbox[1] do
    local written = net.write(self.out, outbox[1], self.sent) or #outbox[1] - self.sent
    self.sent = self.sent + written
    if self.sent < #outbox[1] then
      break
    end
    self.sent = 0
    table.remove(outbox, 1)
  end
  if self.fd and self.is_blocked ~= (#outbox > 0) then
    self.is_blocked = #outbox > 0
    self:watch()
  end
end

---@package
function Link:watch()
  local function move_bytes()
    self:flush()
    self:receive()
  end
  loop.watch(self.fd, move_bytes, self.is_blocked and self.out == self.fd)
  if self.out ~= self.fd and self.is_blocked then
    loop.watch(self.out, move_bytes, true)
  elseif self.out ~= self.fd then
    loop.unwatch(self.out)
  end
end

---@return boolean
function Link:has_sent_all()
  return not self.outbox[1]
end

---@param message table
---@return string
function link.frame(message)
  return (">s4"):pack(assert(values.encode(message)))
end

---@param message table|string A message, or its frame.
function Link:send(message)
  if self.fd then
    if type(message) == "table" then
      message = link.frame(message)
    end
    table.insert(self.outbox, message)
    self:flush()
  end
end

---@package
---@param bytes string
---@return integer used
function Link:take_frames(bytes)
  local at = 1
  while self.fd do
    local length = 0
    if #bytes - at >= 3 then
      length = (">I4"):unpack(bytes, at)
    end
    self.needed = length + 4
    if length > LONGEST_FRAME[self.reader] then
      self:fail "it sent a message past the size limit"
    elseif #bytes - at + 1 < self.needed then
      break
    else
      local message = messages.decode(self.reader, bytes:sub(at + 4, at + 3 + length))
      at = at + self.needed
      if not message then
        self:fail "it sent something that is no message of this jobrun's"
      elseif message.kind ~= "beat" then
        self.on_message(message)
      end
    end
  end
  return at - 1
end

---Takes what has come. The loop calls it.
function Link:receive()
  if not self.fd then
    return
  end
  local bytes, reason = net.read(self.fd)
  if not bytes then
    return self:fail(reason or "")
  end
  self.pieces[#self.pieces + 1], self.held = bytes, self.held + #bytes
  if #bytes > 0 then
    self.silent_beats = 0
  end
  if self.held >= self.needed then
    bytes = table.concat(self.pieces)
    bytes = bytes:sub(self:take_frames(bytes) + 1)
    self.pieces, self.held = { bytes }, #bytes
  end
end

---Counted in beats, so that time spent suspended or blocked is nobody's fault.
---@package
---@param timeout number
function Link:count_silence(timeout)
  loop.after(timeout / BEATS_PER_TIMEOUT, function()
    self.silent_beats = self.silent_beats + 1
    if self.silent_beats > BEATS_PER_TIMEOUT then
      self:fail(("nothing was heard of it for %g s (launch.heartbeat_timeout)"):format(timeout))
    elseif self.fd then
      self:count_silence(timeout)
    end
  end)
end

---Sends heartbeats, from a thread, and expects the other side's.
---@param timeout number
function Link:keep_alive(timeout)
  if not self.fd then
    return
  end
  local _, reason = net.keep_alive(self.out, link.frame { kind = "beat" }, timeout / BEATS_PER_TIMEOUT)
  if reason then
    return self:fail(("heartbeats can't be sent to it: %s; check `ulimit -u`"):format(reason))
  end
  self:count_silence(timeout)
end

---@param fd integer
---@param reader string
---@param out? integer
---@return jobrun.Link
function link.new(fd, reader, out)
  local self = setmetatable({ fd = fd, out = out or fd, reader = reader, pieces = {}, outbox = {} }, Link)
  self.held, self.needed, self.sent, self.silent_beats = 0, 4, 0, 0
  self:flush()
  return self
end

return link
