-- The driver of a rank that is any program. It gets signals, and its stderr is all that it tells.
local fs = require "jobrun.internal.base.fs"
local lazy = require "jobrun.internal.base.lazy"
local program = require "jobrun.internal.rank.program"
local program_signals = require "jobrun.internal.agent.program_signals"
local supervisor = require "jobrun.internal.c.supervisor"
local system = require "jobrun.internal.c.system"
local user_error = require "jobrun.internal.base.user_error"

local json_reader = lazy "jobrun.internal.data.json_reader"
local keypath = lazy "jobrun.internal.data.keypath"
local process = lazy "jobrun.internal.c.process"
local python_frames = lazy "jobrun.internal.base.python_frames"
local stderr_tail = lazy "jobrun.internal.report.stderr_tail"
local warm_start = lazy "jobrun.internal.rank.warm_start"

local SIGNALS = supervisor.signals
local LONGEST_ERROR_FILE = 1024 * 1024

---@class jobrun.ProgramDriver: jobrun.Driver
local driver = { hears_stop_signal = false, enter = program.enter }
driver.describe, driver.asks_agent = program.describe, true

driver.interrupt, driver.after_interrupts = program_signals.interrupt, program_signals.after_interrupts

function driver.python_start(launched, rank)
  local edit = launched.edits[rank]
  return warm_start.of_command(edit and edit.command or program.describe(launched, rank), launched.run.python)
end
driver.set_up_python = program.set_up

---Each is announced, since the first to exit is often not the first to fail.
function driver.after_bad_exit(attempt, rank)
  if not rank.was_signalled and not attempt.is_stopping then
    attempt:announce_failure(rank)
  end
end

function driver.first_impression(attempt, rank)
  local kind = rank.exit and rank.exit.signal and "signal" or "exit"
  return kind, stderr_tail.read(attempt.processes:stderr_tail(rank.rank)).is_secondary
end

---@param path string
---@return string? traceback As PyTorch's `@record` wrote it.
local function take_recorded_error(path)
  local content = fs.kind(path) == "file" and fs.read(path, LONGEST_ERROR_FILE)
  if not content then
    return nil
  end
  os.remove(path)
  local node = user_error.catch(json_reader.read, content, { name = path, layer = 0 })
  local stack = node and keypath.get(node, "message.extraInfo.py_callstack")
  if stack and type(stack.value) == "string" then
    return stack.value
  end
end

function driver.explain_exit(attempt, rank, cell, info)
  local recorded = take_recorded_error(program.error_file(assert(attempt.work.log_dir), rank.rank))
  local tail = stderr_tail.read(recorded or attempt.processes:stderr_tail(rank.rank))
  local was_sigkill = info.signal == SIGNALS.KILL
  local is_secondary = tail.is_secondary and not was_sigkill
  info.stderr_tail, info.has_traceback = tail.text, tail.has_traceback
  if not rank.was_signalled then
    info.suspicion = is_secondary and "secondary" or "own"
  elseif rank.was_spared and tail.has_traceback and not is_secondary then
    info.suspicion = "raised"
  end
  if info.suspicion == "raised" or tail.has_traceback and not info.signal then
    info.failure_kind = "error"
  end
  -- jobrun reports for a program only when it can't be started.
  if cell.report then
    info.is_permanent = true
  end
end

---@param pid integer|string
---@return integer? pid The first Python at or below this process.
local function find_python(pid)
  if (system.read_link(("/proc/%s/exe"):format(pid)) or ""):find("/python[^/]*$") then
    return math.tointeger(tonumber(pid))
  end
  for child in (fs.read(("/proc/%s/task/%s/children"):format(pid, pid)) or ""):gmatch("%d+") do
    local found = find_python(child)
    if found then
      return found
    end
  end
end

---A Python without a probe prints its stack only as it dies.
function driver.ask_for_stack(attempt, rank, _, may_end)
  local has_probe = attempt.inspector and attempt.inspector:probe_of(rank.rank)
  local python = may_end and not has_probe and not rank.exit and find_python(rank.pid)
  if not python then
    return false
  end
  attempt.control:interrupt()
  rank.was_signalled = true
  attempt.processes:hide_stderr(rank.rank)
  process.abort(python)
  return true
end

---It has said all only once it has ended.
function driver.has_answered()
  return false
end

function driver.add_stack(attempt, state)
  local written = attempt.processes:stderr_tail(state.rank)
  state.stack = state.stack or python_frames.parse(written)
  -- One that hangs while it shuts down has left its script, and may have no stack at all.
  local outermost = state.stack and state.stack[#state.stack] or ""
  if state.state ~= "exited" and not (outermost:find "in <module>$" or outermost:find "in _run_module_as_main$") then
    state.raised = stderr_tail.exception(written)
  end
end

return driver
