-- A rank that is a program: from the fork to the exec.
local native = require "jobrun.internal.c.rank"
local process = require "jobrun.internal.rank.process"
local system = require "jobrun.internal.c.system"
local text = require "jobrun.internal.base.text"

local program = {}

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
  local variables = { TORCH_NCCL_ASYNC_ERROR_HANDLING = 1 }
  if launched.assignment.local_size > 1 then
    variables.OMP_NUM_THREADS = 1
  end
  -- Gloo would go by the host's name, which often resolves to an address that no peer reaches.
  if launched.assignment.nodes > 1 then
    variables.GLOO_SOCKET_IFNAME = launched.wiring.interface
  end
  if launched.run.launch.stall_timeout then
    variables.PYTHONFAULTHANDLER = 1
  end
  for name, value in pairs(variables) do
    variables[name] = os.getenv(name) or value
  end
  variables.TORCHELASTIC_ERROR_FILE = program.error_file(launched.start.dir, rank)
  variables.JOBRUN_AGENT = launched.socket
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
---@return integer status It returns only if the program can't be started.
function program.enter(launched, rank)
  local command = with_args(launched, assert(process.set_up(launched, rank, variables_of(launched, rank))))
  local edit = launched.edits[rank]
  if edit then
    command = assert(edit.command)
    for _, variable in ipairs(edit.variables) do
      system.setenv(variable.name, variable.value)
    end
  end
  local reason, code = native.exec(command)
  return native.report_failure(("cannot run %s: %s"):format(text.quote(command[1]), reason), code)
end

return program
