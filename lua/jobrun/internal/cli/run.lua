-- jobrun CONFIG
local arguments = require "jobrun.internal.cli.arguments"
local lazy = require "jobrun.internal.base.lazy"

local description = lazy "jobrun.internal.config.description"
local hosts = lazy "jobrun.internal.ssh.hosts"
local output = lazy "jobrun.internal.cli.output"
local first_or_repeated = lazy "jobrun.internal.plan.first_or_repeated"
local front = lazy "jobrun.internal.supervisor.front"
local system = lazy "jobrun.internal.c.system"

---@param request jobrun.Request
---@return jobrun.Plan
local function make_plan(request)
  local job = description.read(request)
  return hosts.dispatch_for(job) or first_or_repeated(job)
end

---@param words string[]
---@return integer status
return function(words)
  local request = arguments.parse("run", words)
  if request.version and not request.config then
    return output(("jobrun %s\n"):format(system.version))
  end
  return arguments.answer_help(request) or front.launch(request, make_plan)
end
