-- The optimizer, its groups of parameters, and its schedule.
local adamw = require "jobrun.internal.optim.adamw"
local call_options = require "jobrun.internal.base.call_options"
local lazy = require "jobrun.internal.base.lazy"
local tensor = require "jobrun.tensor"
local text = require "jobrun.internal.base.text"
local warning = require "jobrun.internal.base.warning"

local spare_argument = lazy "jobrun.internal.base.spare_argument"

local optim = { adamw = adamw }

---@param given any
---@return jobrun.Parameter[]? parameters
local function as_parameters(given)
  if type(given) ~= "table" or given[1] and next(call_options.beside_list(given)) ~= nil then
    return nil
  end
  local list = {}
  local keys = given[1] and given or text.sorted_keys(given)
  for index, key in ipairs(keys) do
    local item = key
    if not given[1] then
      item = { key, given[key] }
    end
    if type(item) == "table" and item[1] then
      item = { name = item[1], value = item[2] }
    end
    if type(item) ~= "table" or type(item.name) ~= "string" or not tensor.is_tensor(item.value) then
      return nil
    end
    list[index] = item
  end
  return list
end

---@param named_parameters jobrun.Parameter[]|table Or `{ name, tensor }` pairs, or tensors by name.
---@param weight_decay number
---@return jobrun.ParameterGroup[] groups First the biases and other vectors, which don't decay; then the rest.
function optim.weight_decay_groups(named_parameters, weight_decay, ...)
  call_options.refuse_spare("optim.weight_decay_groups", ...)
  local parameters = as_parameters(named_parameters)
  if not parameters or type(weight_decay) ~= "number" then
    error(
      "optim.weight_decay_groups takes model:named_parameters(), a list of { name = ..., value = tensor }; and the weight decay",
      2
    )
  end
  local groups, order = { { params = {}, weight_decay = 0 }, { params = {}, weight_decay = weight_decay } }, {}
  for _, parameter in ipairs(parameters) do
    if parameter.requires_grad ~= false then
      local is_exempt = #parameter.value:shape() == 1 or parameter.name:find("%.bias$")
      table.insert(groups[is_exempt and 1 or 2].params, parameter)
      table.insert(order, parameter)
    end
  end
  return setmetatable(groups, { __index = { order = order } })
end

---Multiplies the rate by `gamma` after every `step_size` steps. It keeps no state, so it needs no saving.
---@param optimizer jobrun.AdamW
---@param options {step_size: integer, gamma: number?}
---@return fun(steps_taken: integer): number set_rate Call it before a step; it returns the rate.
function optim.step_lr(optimizer, options, ...)
  local size, gamma
  if type(options) == "table" then
    size, gamma = options.step_size, options.gamma or 0.1
  end
  local usage = "optim.step_lr takes the optimizer and { step_size = N, gamma = X }"
  if type(optimizer) ~= "table" or math.type(size) ~= "integer" or size < 1 or type(gamma) ~= "number" then
    error(usage, 2)
  elseif ... and spare_argument.is_written(3, usage) then
    error(usage, 2)
  end
  -- The table may be a whole section of a config, with its `name` and the settings of other schedules.
  for key, value in pairs(options) do
    if key ~= "step_size" and key ~= "gamma" and type(value) ~= "string" then
      local message = ("optim.step_lr: unknown option '%s'; the options are gamma and step_size"):format(key)
      if not options.gamma and tostring(key):find "^gam" then
        error(message, 2)
      end
      warning.once(message)
    end
  end
  return function(steps_taken)
    optimizer.lr_factor = gamma ^ (steps_taken // size)
    return optimizer.lr * optimizer.lr_factor
  end
end

return optim
