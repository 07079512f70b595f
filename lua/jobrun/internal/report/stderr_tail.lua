-- What a program last wrote to stderr, as far as it explains a failure.
local lazy = require "jobrun.internal.base.lazy"
local supervisor = require "jobrun.internal.c.supervisor"

local text_module = lazy "jobrun.internal.base.text"

local last_words = {}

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

---@class jobrun.LastWords
---@field lines string[]
---@field has_traceback boolean
---@field is_secondary boolean It only lost a peer.

---@param text string
---@return string[]
function last_words.lines(text)
  local lines = {}
  for line in text:gmatch("[^\n]+") do
    -- A progress bar's last state, and without the label that PyTorch adds.
    line = line:gsub("\r+$", ""):gsub("^.*\r", ""):gsub("^%[rank%d+%]: ?", "")
    lines[#lines + 1] = line:find("%S") and not line:find("^[ ~^]+$") and line or nil
  end
  return lines
end

---@param lines string[]
---@return integer? first Of the last traceback.
---@return integer? last Its exception's line.
---@return integer? origin Of the traceback that its chain of exceptions began with.
local function find_traceback(lines)
  local first, origin
  for index, line in ipairs(lines) do
    if line:find(TRACEBACK, 1, true) then
      first, origin = index, (lines[index - 1] or ""):find("the above exception") and origin or index
    end
  end
  local last = first and first + 1
  while last and lines[last + 1] and lines[last]:find("^%s") do
    last = last + 1
  end
  return last and #lines - last <= MOST_LINES_AFTER and first or nil, last, origin
end

---@param text string
---@return jobrun.LastWords
function last_words.read(text)
  local lines = last_words.lines(text)
  local first, last, origin = find_traceback(lines)
  local from = first or math.max(1, #lines - MOST_PLAIN_LINES + 1)
  local cause = table.concat(lines, "\n", first and origin or from):lower():gsub("the above exception.*", "")
  local is_secondary = false
  for _, sign in ipairs(LOST_PEER) do
    is_secondary = is_secondary or cause:find(sign, 1, true) ~= nil
  end
  -- An exception's text may go on for a line or two; warnings at exit are no part of it.
  while
    first
    and lines[last + 1]
    and last < #lines
    and not lines[last + 1]:find("^%[")
    and last - first < 200
    and #lines - last <= 3
  do
    last = last + 1
  end
  return {
    lines = table.move(lines, from, first and math.min(last or 0, #lines) or #lines, 1, {}),
    has_traceback = first ~= nil,
    is_secondary = is_secondary,
  }
end

---@param rank integer One of this supervisor's.
---@return jobrun.LastWords
function last_words.of(rank)
  return last_words.read(supervisor.last_words(rank))
end

---@param rank integer One of this supervisor's.
---@return string? line The one that ends its last traceback.
function last_words.exception_of(rank)
  local lines = last_words.lines(supervisor.last_words(rank))
  local first, last = find_traceback(lines)
  return first and lines[last] and text_module.excerpt(lines[last], LONGEST_EXCEPTION)
end

return last_words
