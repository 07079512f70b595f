-- jobrun CONFIG
local arguments = require "jobrun.internal.cli.arguments"
local hosts = require "jobrun.internal.ssh.hosts"
local lazy = require "jobrun.internal.base.lazy"

local description = lazy "jobrun.internal.config.description"
local output = lazy "jobrun.internal.cli.output"
local plan = lazy "jobrun.internal.plan"
local resumption = lazy "jobrun.internal.plan.resumption"
local front = lazy "jobrun.internal.supervisor.front"
local sweep_resumption = lazy "jobrun.internal.plan.sweep_resumption"
local system = lazy "jobrun.internal.c.system"

---@param request jobrun.Request
---@return jobrun.Plan
local function make_plan(request)
  local job = description.read(request)
  local dispatch = hosts.dispatch_for(job)
  if dispatch then
    return dispatch
  elseif (tonumber(os.getenv("SLURM_RESTART_COUNT")) or 0) <= 0 then
    return plan.runs(job)
  end
  local runs = resumption.after_requeue(job)
  if #runs[1].combination > 0 then
    return sweep_resumption.after_requeue(request, runs)
  end
  return runs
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
