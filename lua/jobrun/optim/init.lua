-- The optimizer, its groups of parameters, and its schedule.
local optim = { adamw = require "jobrun.optim.adamw" }

---@param named_parameters jobrun.Parameter[]
---@param weight_decay number
---@return jobrun.ParameterGroup[] groups First the biases and other vectors, which don't decay; then the rest.
function optim.weight_decay_groups(named_parameters, weight_decay)
  if
    type(named_parameters) ~= "table"
    or type(weight_decay) ~= "number"
    or next(named_parameters) and not named_parameters[1]
  then
    error("optim.weight_decay_groups takes model:named_parameters() and the weight decay", 2)
  end
  local groups, order = { { params = {}, weight_decay = 0 }, { params = {}, weight_decay = weight_decay } }, {}
  for _, parameter in ipairs(named_parameters) do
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
function optim.step_lr(optimizer, options)
  local size, gamma = type(options) == "table" and options.step_size, type(options) == "table" and options.gamma or 0.1
  if type(optimizer) ~= "table" or math.type(size) ~= "integer" or size < 1 or type(gamma) ~= "number" then
    error("optim.step_lr takes the optimizer and { step_size = N, gamma = X }", 2)
  end
  return function(steps_taken)
    optimizer.lr_factor = gamma ^ (steps_taken // size)
    return optimizer.lr * optimizer.lr_factor
  end
end

return optim
