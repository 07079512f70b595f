-- `job`: what a job hook knows of the run, and what it can ask of jobrun.
local call_options = require "jobrun.internal.base.call_options"
local lazy = require "jobrun.internal.base.lazy"

local results = lazy "jobrun.internal.rank.results"

---@class jobrun.HookJob
---@field opt table The resolved description. Only `on_failure`'s changes to it are kept.
---@field dir string The run directory.
---@field attempt integer From 0.
---@field resumed boolean This run directory has run before.
---@field node_rank integer
---@field nodes integer
---@field world_size integer
---@field log_metrics fun(self: jobrun.HookJob, step: integer, values: table<string, any>) Only node 0's call writes.
---@field succeed fun(self: jobrun.HookJob, reason?: string) Ends the run early and well.
---@field fail fun(self: jobrun.HookJob, reason?: string) Ends the attempt as a failure.

---@class jobrun.HookServices
---@field dir string
---@field writes_metrics boolean
---@field on_logged fun(line: string)
---@field request fun(action: "succeed"|"fail", reason: string)

---@param services jobrun.HookServices
---@return jobrun.HookJob job Without the facts of an attempt.
return function(services)
  local methods = {}
  local job = setmetatable({}, { __index = methods })
  local function check_self(self, name)
    if self ~= job then
      error(("%s is a method; call it with a colon, as job:%s(...)"):format(name, name), 3)
    end
  end

  function methods:log_metrics(step, values, ...)
    check_self(self, "log_metrics")
    call_options.refuse_spare("log_metrics", ...)
    if type(step) ~= "number" or not math.tointeger(step) or type(values) ~= "table" then
      error("log_metrics: expected the step's number, and a table of values", 2)
    elseif services.writes_metrics then
      local problem, line = results.log_metrics(services.dir, math.floor(step), values)
      if problem then
        error("log_metrics: " .. problem, 2)
      end
      services.on_logged(assert(line))
    end
  end

  for _, action in ipairs { "succeed", "fail" } do
    methods[action] = function(self, reason)
      check_self(self, action)
      if reason ~= nil and type(reason) ~= "string" and type(reason) ~= "number" then
        error(("%s: expected a reason as text, found a %s"):format(action, type(reason)), 2)
      end
      services.request(action, tostring(reason or ("a job hook called job:%s()"):format(action)))
    end
  end
  return job
end
