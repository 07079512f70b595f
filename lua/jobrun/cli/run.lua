-- jobrun CONFIG
local arguments = require "jobrun.cli.arguments"

---@param request jobrun.Request
---@return jobrun.Run[]
local function make_plan(request)
  local job = require("jobrun.job.description").read(request)
  if (tonumber(os.getenv("SLURM_RESTART_COUNT")) or 0) > 0 then
    return require("jobrun.job.resumption").after_requeue(job)
  end
  return require("jobrun.job.plan").runs(job)
end

---@param words string[]
---@return integer status
return function(words)
  local request = arguments.parse("run", words)
  if request.version and not request.config then
    return require("jobrun.cli.output")(("jobrun %s\n"):format(require("jobrun.native.system").version))
  end
  return arguments.answer_help(request) or require("jobrun.run.launcher").launch(request, make_plan)
end
