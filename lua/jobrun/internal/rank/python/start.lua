-- Starts the process of a rank's Python, and tells it what it needs before its first call.
local codec = require "jobrun.internal.rank.python.codec"
local config_types = require "jobrun.internal.rank.python.config_types"
local environment = require "jobrun.internal.rank.environment"
local interpreter = require "jobrun.internal.plan.interpreter"
local lazy = require "jobrun.internal.base.lazy"
local modules = require "jobrun.internal.config.modules"
local native = require "jobrun.internal.c.python"
local plain = require "jobrun.internal.data.plain"
local python_package = require "jobrun.internal.rank.python.package"
local rank = require "jobrun.internal.c.rank"
local stored_description = require "jobrun.internal.rundir.stored_description"
local system = require "jobrun.internal.c.system"

local warm_start = lazy "jobrun.internal.rank.warm_start"

local python_start = {}

-- Any Python can parse this. The working directory leaves the path, so that no file of the job's hides one of ours.
local PROGRAM = [=[
import sys
if sys.version_info < (3, 9): sys.exit("jobrun needs Python 3.9 or later; set launch.python")
sys.path[:] = [sys.argv[1]] + [folder for folder in sys.path if folder]
from jobrun._bridge import main
main(int(sys.argv[2]))]=]

---@param path string?
---@param detail any
---@return string path
---@return any detail
local function must(path, detail)
  if not path then
    error("cannot start Python: cannot make a file in memory: " .. detail, 0)
  end
  return path, detail
end

---@param variables table<string, any> False unsets one.
---@return table<string, any> replaced
local function exchange(variables)
  local replaced = {}
  for name, value in pairs(variables) do
    replaced[name] = os.getenv(name) or false
    system.setenv(name, value and tostring(value) or nil)
  end
  return replaced
end

---@param launched jobrun.RankLaunch
---@param archive string
---@return table<string, any>
local function variables_of(launched, archive)
  local run, variables = launched.run, environment.for_torch(launched)
  for _, name in ipairs((run.tree.fields.launch.fields.env or {}).keys or {}) do
    variables[name] = nil
  end
  variables.PYTHONPATH = python_package.added_to_search_path(archive, launched.probe_socket ~= nil)
  variables.JOBRUN_CONFIG = must(python_package.share(stored_description.json(run.shown or run.tree)))
  variables.JOBRUN_CONFIG_TYPES = config_types.variable(run)
  variables.JOBRUN_AGENT, variables.JOBRUN_INSPECT = false, launched.probe_socket or false
  return variables
end

---@param launched jobrun.RankLaunch
---@return table<string, any> replaced
function python_start.set_variables(launched)
  return exchange(variables_of(launched, (must(python_package.path()))))
end

local function leave_if_interrupted()
  local reason = rank.interruption()
  if reason then
    error(reason, 0)
  end
end

---@param launched jobrun.RankLaunch
local function start_process(launched)
  local words = { launched.run.python, "-u", "-c", PROGRAM, (assert(python_package.path())) }
  local preloader = launched.preloader
  local socket, reason = native.open()
  if socket and preloader and warm_start.fork(preloader, "child", words, socket, leave_if_interrupted) then
    return
  elseif socket then
    table.insert(words, tostring(socket))
    reason = select(2, native.spawn(table.unpack(words)))
  end
  if reason then
    error(interpreter.cannot_run(words[1], reason), 0)
  end
end

---@param launched jobrun.RankLaunch
---@return string stack_file
---@return integer stack_descriptor
function python_start.start(launched)
  local stack_file, stack_descriptor = must(python_package.share "")
  -- Only Python gets these, and no other program that a hook runs.
  local replaced = python_start.set_variables(launched)
  local has_started, problem = pcall(start_process, launched)
  exchange(replaced)
  if not has_started then
    error(problem, 0)
  end
  native.send(codec.encode {
    kind = "start",
    rank_pid = system.pid(),
    interrupt_signal = native.INTERRUPT,
    stack_signal = native.STACK,
    stack_file = stack_file,
    argv = { "jobrun", table.unpack(launched.args) },
    folders = plain.list(modules.folders()),
  })
  return stack_file, stack_descriptor
end

return python_start
