-- Fits a Lua error that carries Python's traceback into the few lines of a report. The rank's log has the rest.
local python_frames = require "jobrun.internal.base.python_frames"

local python_traceback = {}

local TITLE = "Traceback (most recent call last):"
local MOST_LINES, MOST_EXCEPTION_LINES = 10, 3

---@class jobrun.PythonFrame
---@field lines string[]
---@field is_installed boolean In a library, and not in the job's own files.

---@param traceback string What follows the title.
---@return jobrun.PythonFrame[] frames
---@return string[] exception
local function parse(traceback)
  local frames, exception = {}, {}
  for line in traceback:gmatch("[^\n]+") do
    local frame = frames[#frames]
    if #exception > 0 or not line:find("^ ") then
      table.insert(exception, line)
    elseif line:find('^  File "') then
      table.insert(frames, { lines = { line }, is_installed = python_frames.is_installed(line) })
    elseif frame and #frame.lines == 1 and line:find("^    ") then
      table.insert(frame.lines, line)
    end
  end
  return frames, table.move(exception, 1, MOST_EXCEPTION_LINES, 1, {})
end

---@param frames jobrun.PythonFrame[]
---@param is_shown table<integer, boolean>
---@return string[]
local function lines_of(frames, is_shown)
  local lines = {}
  for index, frame in ipairs(frames) do
    if is_shown[index] then
      table.move(frame.lines, 1, #frame.lines, #lines + 1, lines)
    elseif index == 1 or is_shown[index - 1] then
      table.insert(lines, "  ...")
    end
  end
  return lines
end

---The job's own frames come before those of libraries, and inner ones before outer ones.
---@param frames jobrun.PythonFrame[]
---@param room integer In lines.
---@return string[]
local function choose(frames, room)
  local is_shown = {}
  for _, is_installed in ipairs { false, true } do
    for index = #frames, 1, -1 do
      if frames[index].is_installed == is_installed then
        is_shown[index] = true
        if #lines_of(frames, is_shown) > room then
          is_shown[index] = nil
          return lines_of(frames, is_shown)
        end
      end
    end
  end
  return lines_of(frames, is_shown)
end

---@param report string
---@return string report As it is, if it has no traceback of Python's.
function python_traceback.shortened(report)
  local message = report:gsub("\nstack traceback:\n.*", "")
  local last = message:match("^.*\nTraceback %(most recent call last%):\n(.*)$")
  if not last then
    return report
  end
  local frames, exception = parse(last)
  local lines = { message:match("^[^\n]*"), TITLE }
  for _, part in ipairs { choose(frames, MOST_LINES - #lines - #exception), exception } do
    table.move(part, 1, #part, #lines + 1, lines)
  end
  return table.concat(lines, "\n")
end

return python_traceback
