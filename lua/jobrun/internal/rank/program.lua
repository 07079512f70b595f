-- A rank that is a program: from the fork to the exec.
local config_types = require "jobrun.internal.rank.python.config_types"
local environment = require "jobrun.internal.rank.environment"
local native = require "jobrun.internal.c.rank"
local process = require "jobrun.internal.rank.process"
local python_package = require "jobrun.internal.rank.python.package"
local system = require "jobrun.internal.c.system"
local text = require "jobrun.internal.base.text"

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
  if launched.run.launch.stall_timeout then
    variables.PYTHONFAULTHANDLER = os.getenv("PYTHONFAULTHANDLER") or 1
  end
  variables.JOBRUN_CONFIG_TYPES = config_types.variable(launched.run)
  variables.TORCHELASTIC_ERROR_FILE = program.error_file(launched.start.dir, rank)
  return variables
end

---@param launched jobrun.RankLaunch
---@param rank integer
---@return integer status It returns only if the program can't be started.
function program.enter(launched, rank)
  local command = assert(process.set_up(launched, rank, variables_of(launched, rank)))
  if package_path then
    system.setenv("PYTHONPATH", python_package.added_to_search_path(package_path))
  end
  local reason, code = native.exec(table.move(launched.args, 1, #launched.args, #command + 1, command))
  return native.report_failure(("cannot run %s: %s"):format(text.quote(command[1]), reason), code)
end

return program
