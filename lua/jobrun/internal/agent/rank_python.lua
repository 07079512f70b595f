-- What the Lua driver does about a rank's Python: it gets its stack, and fits its traceback into a report.
local native = require "jobrun.internal.c.python"
local python_stack = require "jobrun.internal.rank.python.stack"
local python_traceback = require "jobrun.internal.report.python_traceback"

local rank_python = {}

---@param attempt jobrun.Attempt
---@param rank integer
---@return string path
local function stack_file(attempt, rank)
  return ("/proc/%d/fd/%d"):format(attempt.processes:pid(rank), attempt.control:rank(rank).python_stack_fd)
end

---@param attempt jobrun.Attempt
---@param rank integer
---@return boolean
local function has_python(attempt, rank)
  local cell = attempt.control:rank(rank)
  return cell.python ~= nil and not cell.ended
end

---@param attempt jobrun.Attempt
---@param rank integer
function rank_python.ask_for_stack(attempt, rank)
  local pid = attempt.control:rank(rank).python
  if pid and has_python(attempt, rank) then
    python_stack.clear(stack_file(attempt, rank))
    native.signal(pid, native.STACK)
  end
end

---@param attempt jobrun.Attempt
---@param rank integer
---@return string[]? frames Nil until Python has answered.
function rank_python.stack(attempt, rank)
  if has_python(attempt, rank) then
    return python_stack.read(stack_file(attempt, rank))
  end
end

---Puts Python's frames inside those of the hook that called it.
---@param attempt jobrun.Attempt
---@param state jobrun.RankState
---@param cell jobrun.Cell
function rank_python.add_stack(attempt, state, cell)
  -- One that has failed was not asked.
  local frames = not cell.report and rank_python.stack(attempt, state.rank)
  if not frames or #frames == 0 then
    return
  end
  for _, frame in ipairs(state.stack or {}) do
    if not frame:find("^%[C%]") then
      table.insert(frames, frame)
    end
  end
  state.stack = frames
end

---@param attempt jobrun.Attempt
---@param cell jobrun.Cell One with a report.
---@param info jobrun.ExitInfo
function rank_python.explain_exit(attempt, cell, info)
  local stop_signal = attempt.control:read().stop_signal
  if cell.failed_with_python and stop_signal and cell.reported_code == 128 + stop_signal then
    -- A scheduler signals every process, and a handler of the program's own has made that its end.
    info.report = nil
  else
    info.report = python_traceback.shortened(cell.report)
  end
end

return rank_python
