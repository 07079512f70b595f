-- Plans a command's runs. If a scheduler has repeated the command, they are the earlier ones, and go on.
local lazy = require "jobrun.internal.base.lazy"
local plan = require "jobrun.internal.plan"

local requeue = lazy "jobrun.internal.plan.requeue"

---@param job jobrun.Description
---@return jobrun.Run[]
return function(job)
  return job.request.invocation and requeue.plan(job) or plan.runs(job)
end
