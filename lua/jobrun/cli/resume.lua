-- jobrun resume: goes on with a run, from its own directory.
local arguments = require "jobrun.cli.arguments"

---@param words string[]
---@return integer status
return function(words)
  local request = arguments.parse("resume", words)
  return arguments.answer_help(request)
    or require("jobrun.run.launcher").launch(request, function()
      return { require("jobrun.job.resumption").plan(request, request.config) }
    end)
end
