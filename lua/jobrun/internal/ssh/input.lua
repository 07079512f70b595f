-- Passes this command's stdin on to the host whose rank reads it.
local fs = require "jobrun.internal.base.fs"
local loop = require "jobrun.internal.loop"
local net = require "jobrun.internal.c.net"
local process = require "jobrun.internal.c.process"
local system = require "jobrun.internal.c.system"

local input = {}

local STDIN = 0
local MOST_UNTAKEN_BYTES = 256 * 1024
-- The loop can't watch a file, nor tell when a job comes to the foreground.
local SECONDS_BETWEEN_LOOKS = 0.05

---@class jobrun.SshInput
---@field private reader? jobrun.SshSession
---@field private untaken integer
---@field private has_ended? boolean
---@field private timer? jobrun.Timer
local Input = {}
Input.__index = Input

---The supervisor has no terminal of its own, so nothing would keep it from taking the shell's keys.
---@return boolean
local function is_in_background()
  if not system.terminal_width(STDIN) then
    return false
  end
  local stat = fs.read(("/proc/%d/stat"):format(process.parent())) or ""
  local group, foreground = stat:match("^.*%) %S+ %S+ (%S+) %S+ %S+ (%S+)")
  return foreground ~= "-1" and foreground ~= group
end

---@private
function Input:pump()
  local reader = assert(self.reader)
  while not self.has_ended and self.untaken < MOST_UNTAKEN_BYTES and net.wait(STDIN, 0) and not is_in_background() do
    local piece = net.read(STDIN)
    reader:send { kind = "input", text = piece }
    self.has_ended, self.untaken = not piece, self.untaken + #(piece or "")
  end
  if not (self.has_ended or self.timer) then
    self.timer = loop.after(SECONDS_BETWEEN_LOOKS, function()
      self.timer = nil
      self:pump()
    end)
  end
end

---@param reader jobrun.SshSession
function Input:give_to(reader)
  if reader == self.reader then
    return
  elseif self.has_ended then
    reader:send { kind = "input" }
  end
  self.reader, self.untaken = reader, 0
  self:pump()
end

---@param reader jobrun.SshSession
---@param bytes integer
function Input:note_taken(reader, bytes)
  if reader == self.reader then
    self.untaken = self.untaken - bytes
    self:pump()
  end
end

---@return jobrun.SshInput
function input.new()
  return setmetatable({ untaken = 0 }, Input)
end

return input
