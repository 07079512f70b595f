-- What a program last wrote to stderr, as far as it explains a failure.
local text = require "jobrun.internal.base.text"

local stderr_tail = {}

local TRACEBACK = "Traceback (most recent call last)"
local MOST_PLAIN_LINES = 5
local LONGEST_EXCEPTION = 200
-- More output than this after a traceback means that the program went on.
local MOST_LINES_AFTER = 30

-- How gloo, NCCL, PyTorch's store and sockets say that the other end has gone.
local LOST_PEER = {
  "connection closed by peer",
  "connection reset",
  "connection refused",
  "connection was likely closed",
  "broken pipe",
  "distnetworkerror",
  "diststoreerror",
  "ncclremoteerror",
  "remote process exited",
  "failed to recv",
  "socket closed",
}

---@class jobrun.StderrTail
---@field text string
---@field has_traceback boolean
---@field is_secondary boolean It only lost a peer.

---@param written string
---@return string[]
local function lines_of(written)
  local lines = {}
  for line in written:gmatch("[^\n]+") do
    -- A progress bar's last state, and without the label that PyTorch adds.
    line = line:gsub("\r+$", ""):gsub("^.*\r", ""):gsub("^%[rank%d+%]: ?", "")
    if line:find("%S") and not line:find("^[ ~^]+$") then
      table.insert(lines, line)
    end
  end
  return lines
end

---@class jobrun.Traceback
---@field first integer
---@field last integer Its exception's line.
---@field origin integer The first line of the traceback that its chain of exceptions began with.

---@param lines string[]
---@return jobrun.Traceback? traceback The last.
local function find_traceback(lines)
  local first, origin
  for index, line in ipairs(lines) do
    if line:find(TRACEBACK, 1, true) then
      first = index
      if not origin or not (lines[index - 1] or ""):find("the above exception") then
        origin = index
      end
    end
  end
  if not first then
    return nil
  end
  local last = first + 1
  while lines[last + 1] and lines[last]:find("^%s") do
    last = last + 1
  end
  if #lines - last <= MOST_LINES_AFTER then
    return { first = first, last = last, origin = origin }
  end
end

---@param lines string[]
---@param from integer
---@return boolean
local function tells_of_lost_peer(lines, from)
  local cause = table.concat(lines, "\n", from):lower():gsub("the above exception.*", "")
  for _, sign in ipairs(LOST_PEER) do
    if cause:find(sign, 1, true) then
      return true
    end
  end
  return false
end

---@param written string
---@return jobrun.StderrTail
function stderr_tail.read(written)
  local lines = lines_of(written)
  local traceback = find_traceback(lines)
  if not traceback then
    local from = math.max(1, #lines - MOST_PLAIN_LINES + 1)
    local shown = table.concat(lines, "\n", from)
    return { text = shown, has_traceback = false, is_secondary = tells_of_lost_peer(lines, from) }
  end
  local first, last = traceback.first, traceback.last
  -- An exception's text may go on for a line or two; warnings at exit are no part of it.
  while last < #lines and #lines - last <= 3 and last - first < 200 and not lines[last + 1]:find("^%[") do
    last = last + 1
  end
  return {
    text = table.concat(lines, "\n", first, math.min(last, #lines)),
    has_traceback = true,
    is_secondary = tells_of_lost_peer(lines, traceback.origin),
  }
end

---@param written string
---@return string? line The one that ends the last traceback.
function stderr_tail.exception(written)
  local lines = lines_of(written)
  local traceback = find_traceback(lines)
  if traceback and lines[traceback.last] then
    return text.excerpt(lines[traceback.last], LONGEST_EXCEPTION)
  end
end

return stderr_tail
