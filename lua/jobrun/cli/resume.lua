-- jobrun resume: goes on with a run, from its own directory.
local arguments = require "jobrun.cli.arguments"

---@param words string[]
---@return integer status
return function(words)
  local request = arguments.parse("resume", words)
  for _, override in ipairs(request.overrides) do
    if override.key == "launch.dir" then
      require("jobrun.base.refusal").raise "a run goes on in its own directory, so resume takes no --dir"
    end
  end
  return arguments.answer_help(request)
    or require("jobrun.run.launcher").launch(request, function()
      return { require("jobrun.job.resumption").plan(request, request.config) }
    end)
end
