-- jobrun resume: goes on with a run, from its own directory.
local arguments = require "jobrun.internal.cli.arguments"
local lazy = require "jobrun.internal.base.lazy"

local resumption = lazy "jobrun.internal.plan.resumption"
local front = lazy "jobrun.internal.supervisor.front"
local user_error = lazy "jobrun.internal.base.user_error"

---@param words string[]
---@return integer status
return function(words)
  local request = arguments.parse("resume", words)
  for _, override in ipairs(request.overrides) do
    if override.key == "launch.dir" then
      user_error.raise "a run goes on in its own directory, so resume takes no --dir"
    end
  end
  return arguments.answer_help(request)
    or front.launch(request, function()
      return { resumption.plan(request, request.config) }
    end)
end
