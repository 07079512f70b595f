-- `launch.preload`: keeps the one Python that this supervisor's ranks are forks of, through restarts and a sweep's runs.
local exec = require "jobrun.internal.rank.exec"
local interpreter = require "jobrun.internal.plan.interpreter"
local log = require "jobrun.internal.base.log"
local net = require "jobrun.internal.c.net"
local process = require "jobrun.internal.c.process"
local python_package = require "jobrun.internal.rank.python.package"
local side_process = require "jobrun.internal.agent.side_process"
local supervisor = require "jobrun.internal.c.supervisor"
local system = require "jobrun.internal.c.system"
local warm_start = require "jobrun.internal.rank.warm_start"

local preloader = {}

local PROGRAM = [=[
import sys
if sys.version_info < (3, 9): sys.exit("this needs Python 3.9 or later; the ranks start cold")
sys.path[:] = [sys.argv[1]] + [folder for folder in sys.path if folder]
import jobrun_preload
jobrun_preload.main()]=]

---@class jobrun.PreloadingPython: jobrun.Preloader
---@field modules string
---@field pid? integer Nil once it has ended.
---@field has_given_up? boolean It has said why, and would only say so again.

---@type jobrun.PreloadingPython?
local current
local has_warned = false

---In the new process, which gets the variables of the first rank.
---@param work jobrun.Work
---@param words string[]
---@param listener integer
---@return integer status
local function enter(work, words, listener)
  work.driver.set_up_python(assert(work.launched), work.assignment.first)
  -- They belong to one attempt, and would show in /proc for the ranks of all.
  for name in pairs(system.environment()) do
    if name:find "^JOBRUN_" then
      system.setenv(name, nil)
    end
  end
  net.keep_at_exec(listener)
  io.stderr:write(interpreter.cannot_run(words[1], (exec(words))), "\n")
  return 1
end

---@param work jobrun.Work
---@param start jobrun.PythonStart
---@param modules string
---@param children table<integer, true>
---@return jobrun.PreloadingPython?
---@return string? problem
local function start_python(work, start, modules, children)
  local name = ("@jobrun-preload-%08x%08x"):format(system.random(), system.random())
  local archive, listener, reason = python_package.path(), net.listen(name)
  if not archive or not listener then
    return nil, reason or "no file can be made in memory"
  end
  local words = table.move(start.words, 1, #start.words, 1, {})
  table.move({ "-c", PROGRAM, archive .. "/startup", tostring(listener), modules }, 1, 5, #words + 1, words)
  table.move(start.folders, 1, #start.folders, #words + 1, words)
  ---@type jobrun.PreloadingPython
  local self = { socket = name, key = warm_start.key_of(start), modules = modules }
  self.pid, reason = side_process.start({
    name = "jobrun:preload",
    label = "[preload] ",
    descriptor = listener,
    enter = function()
      return enter(work, words, listener)
    end,
    on_exit = function(exit)
      self.pid, self.has_given_up = nil, not exit.signal
      if exit.signal and self == current and exit.signal ~= supervisor.signals.TERM then
        log.warn("the Python of launch.preload was killed by signal %d; later ranks get a new one", exit.signal)
      end
    end,
  }, children)
  return self.pid and self, reason
end

---Not in a task. It doesn't wait for the imports: the ranks do, in the listener's queue.
---@param work jobrun.Work
---@param children table<integer, true> As in jobrun.AgentSetup.
---@return jobrun.Preloader? preloader Nil if the ranks must start cold.
function preloader.for_attempt(work, children)
  local modules = table.concat(work.launch.preload, ",")
  local start = work.driver.python_start(assert(work.launched), work.assignment.first)
  ---@type string?
  local problem = "the command is not `python [-u] SCRIPT`, `-m MODULE` or `-c TEXT`"
  if start and current and current.key == warm_start.key_of(start) and current.modules == modules then
    if current.pid or current.has_given_up then
      return current.pid and current
    end
  elseif start and current and current.pid then
    process.signal(current.pid, supervisor.signals.KILL)
  end
  if start then
    current, problem = start_python(work, start, modules, children)
  end
  if problem and not has_warned then
    has_warned = true
    log.warn("launch.preload has no effect, and the ranks start cold: %s", problem)
  end
  return start and current
end

return preloader
