-- The entry point: from the words of the command line to an exit status.
local arguments = require "jobrun.cli.arguments"
local refusal = require "jobrun.base.refusal"
local system = require "jobrun.native.system"

local BAD_INPUT = 2

---@param output string
---@return integer
local function print_output(output)
  local _, problem = io.stdout:write(output)
  problem = problem or select(2, io.stdout:flush())
  if problem then
    io.stderr:write("jobrun: cannot write the output: ", problem, "\n")
  end
  return problem and 1 or 0
end

---@param request jobrun.Request
---@return string
local function job_help(request)
  request.command = "show"
  local job = require("jobrun.job.description").read(request)
  local variant = job:variant {}
  job.problems:raise_any()
  return require("jobrun.cli.help").of_job(request.config, variant)
end

---@param words string[]
---@return integer
local function dispatch(words)
  local request = arguments.parse(words)
  if request.version and not request.config then
    return print_output(("jobrun %s\n"):format(system.version))
  elseif request.help and not request.config then
    return print_output(require("jobrun.cli.help").usage())
  elseif not request.config then
    refusal.raise("no config given\n%s", require("jobrun.cli.help").usage():match("^.-\n\n"):sub(1, -3))
  elseif request.version then
    refusal.raise("--version takes no config; to set a key of that name, write version=VALUE")
  elseif request.command == "run" and not request.help then
    return require("jobrun.run.launcher").launch(request, function()
      return require("jobrun.job.plan").runs(require("jobrun.job.description").read(request))
    end)
  end
  -- What a description prints must not end up in the data.
  system.divert_stdout(true)
  local output = request.help and job_help(request) or require("jobrun.cli.show").text(request)
  system.divert_stdout(false)
  return print_output(output)
end

---@param words string[]
---@return integer status
return function(words)
  local status, problem = refusal.catch(dispatch, words)
  if not status then
    io.stderr:write("jobrun: ", problem or "", "\n")
  end
  return status or BAD_INPUT
end
