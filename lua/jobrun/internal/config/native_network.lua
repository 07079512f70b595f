-- A network that is built against jobrun.h, as the table that a Lua network would be.
local fs = require "jobrun.internal.base.fs"
local lazy = require "jobrun.internal.base.lazy"
local network = require "jobrun.internal.c.network"
local process = require "jobrun.internal.c.process"
local user_error = require "jobrun.internal.base.user_error"
local yaml_reader = require "jobrun.internal.data.yaml_reader"

local checkpoint_calls = lazy "jobrun.internal.checkpoint.native"

local native = {}

local PATIENCE_SECONDS = 120

---@param values table<string, any>
---@param prefix string
---@param value any
---@return table<string, any>
local function flatten(values, prefix, value)
  if type(value) ~= "table" then
    values[prefix:sub(2)] = value
    return values
  end
  for key, item in pairs(value) do
    flatten(values, prefix .. "." .. key, item)
  end
  return values
end

---Its options are read in a child, so that nothing of it is in the process that forks the ranks.
---@param name string
---@param path string
---@return jobrun.LoadedNetwork
function native.load(name, path)
  local library = fs.absolute(path)
  local is_sound, written = process.in_child(function()
    local options, problem = network.options(library)
    if not options then
      error(problem, 0)
    end
    return options
  end, PATIENCE_SECONDS)
  if not is_sound then
    return { name = name, problem = ("cannot load %s: %s"):format(path, written) }
  end
  local source = { name = path .. " (options)", layer = 0 }
  local options, problem = user_error.catch(yaml_reader.read, written, source, function() end)
  local function new(opt, ctx)
    local function train()
      local calls, args = checkpoint_calls(ctx), {}
      function calls.log_metric(step, metric, value)
        ctx:log_metrics(step, { [metric] = value })
      end
      for index, word in ipairs(ctx.args or {}) do
        args[index] = tostring(word)
      end
      local done, reason = network.train(library, ctx, flatten({}, "", opt), args, calls)
      if not done then
        error(("%s: %s"):format(name, reason), 0)
      end
      return done
    end
    return { train = train }
  end
  if options and not options.keys then
    options = nil
  end
  return { name = name, module = { new = new }, options = options, problem = problem }
end

return native
