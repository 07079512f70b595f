-- A rank that is a program: from the fork to the exec.
local config_types = require "jobrun.internal.rank.python.config_types"
local environment = require "jobrun.internal.rank.environment"
local exec = require "jobrun.internal.rank.exec"
local lazy = require "jobrun.internal.base.lazy"
local native = require "jobrun.internal.c.rank"
local process = require "jobrun.internal.rank.process"
local python_package = require "jobrun.internal.rank.python.package"
local system = require "jobrun.internal.c.system"
local text = require "jobrun.internal.base.text"

local warm_start = lazy "jobrun.internal.rank.warm_start"

local program = {}

---@type string?
local package_path

---In the supervisor, which holds the package for as long as any rank lives. A program may have no use for it, so it
---starts even if that can't be made.
function program.before_fork()
  package_path = python_package.path()
end

---@param dir string
---@param rank integer
---@return string path Where PyTorch's `@record` writes an error.
function program.error_file(dir, rank)
  return ("%s/rank%d.error.json"):format(dir, rank)
end

---@param launched jobrun.RankLaunch
---@param rank integer
---@return table<string, any>
local function variables_of(launched, rank)
  local variables = environment.for_torch(launched)
  local launch = launched.run.launch
  if launch.stall_timeout or launch.progress_timeout then
    variables.PYTHONFAULTHANDLER = os.getenv("PYTHONFAULTHANDLER") or 1
  end
  variables.JOBRUN_CONFIG_TYPES = config_types.variable(launched.run)
  variables.TORCHELASTIC_ERROR_FILE = program.error_file(launched.start.dir, rank)
  variables.JOBRUN_AGENT, variables.JOBRUN_INSPECT = launched.socket, launched.probe_socket or false
  return variables
end

---@param launched jobrun.RankLaunch
---@param command string[]
---@return string[]
local function with_args(launched, command)
  return table.move(launched.args, 1, #launched.args, #command + 1, command)
end

---What it would be started with, for the job hook `before_command`.
---@param launched jobrun.RankLaunch
---@param rank integer
---@return string[] command
---@return jobrun.Variable[] variables Those that it doesn't inherit.
function program.describe(launched, rank)
  local command, variables = process.describe(launched, rank, variables_of(launched, rank))
  local list = {}
  for name, value in pairs(variables) do
    table.insert(list, { name = name, value = value and tostring(value) or nil })
  end
  return with_args(launched, assert(command)), list
end

---@param launched jobrun.RankLaunch
---@param rank integer
---@return string[] command
function program.set_up(launched, rank)
  local command = with_args(launched, assert(process.set_up(launched, rank, variables_of(launched, rank))))
  local edit = launched.edits[rank]
  if edit then
    command = assert(edit.command)
    for _, variable in ipairs(edit.variables) do
      system.setenv(variable.name, variable.value)
    end
  end
  if package_path then
    system.setenv("PYTHONPATH", python_package.added_to_search_path(package_path, launched.probe_socket ~= nil))
  end
  return command
end

---@param launched jobrun.RankLaunch
---@param rank integer
---@return integer status It returns only if the program can't be started, or a fork has taken its place.
function program.enter(launched, rank)
  local command = program.set_up(launched, rank)
  if launched.preloader and warm_start.replace_rank(launched, command) then
    return 0
  end
  local reason, code = exec(command)
  return native.report_failure(("cannot run %s: %s"):format(text.quote(command[1]), reason), code)
end

return program
