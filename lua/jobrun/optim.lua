-- Optimizers.
local tensor = require "jobrun.tensor"

local optim = {}

---@class jobrun.AdamWOptions
---@field lr? number Default 1e-3.
---@field betas? number[] Default { 0.9, 0.999 }.
---@field eps? number Default 1e-8.
---@field weight_decay? number Default 0.01.

---@class jobrun.AdamW
---@field lr number May be changed between steps, as may the next three.
---@field betas number[]
---@field eps number
---@field weight_decay number
---@field private parameters jobrun.Parameter[]
---@field private state {step: integer, exp_avg: jobrun.Tensor, exp_avg_sq: jobrun.Tensor}[]
local AdamW = {}
AdamW.__index = AdamW

---Gradients add up until this is called.
function AdamW:zero_grad()
  for _, parameter in ipairs(self.parameters) do
    parameter.grad:fill(0)
  end
end

function AdamW:step()
  local settings =
    { lr = self.lr, beta1 = self.betas[1], beta2 = self.betas[2], eps = self.eps, weight_decay = self.weight_decay }
  for index, parameter in ipairs(self.parameters) do
    if parameter.requires_grad ~= false then
      local state = self.state[index]
      state.step = state.step + 1
      settings.step = state.step
      tensor.adamw_(parameter.value, parameter.grad, state.exp_avg, state.exp_avg_sq, settings)
    end
  end
end

---@param name any
---@param value any
---@return boolean
local function is_valid_setting(name, value)
  if name == "betas" then
    return type(value) == "table"
      and #value == 2
      and is_valid_setting("lr", value[1])
      and is_valid_setting("lr", value[2])
      and value[1] < 1
      and value[2] < 1
  end
  return type(value) == "number" and value >= 0
end

---@param parameters jobrun.Parameter[] As `model:named_parameters()` gives them.
---@param options? jobrun.AdamWOptions
---@return jobrun.AdamW
function optim.adamw(parameters, options)
  local self = { lr = 1e-3, betas = { 0.9, 0.999 }, eps = 1e-8, weight_decay = 0.01 }
  if type(parameters) ~= "table" or #parameters == 0 or type(options or {}) ~= "table" then
    error("optim.adamw takes model:named_parameters() and a table of options", 2)
  end
  for name, value in pairs(options or {}) do
    if not self[name] then
      error(("optim.adamw: unknown option '%s'; there are lr, betas, eps and weight_decay"):format(name), 2)
    elseif not is_valid_setting(name, value) then
      error(
        ("optim.adamw: %s must be %s"):format(
          name,
          name == "betas" and "two numbers from 0 to below 1" or "a number from 0"
        ),
        2
      )
    end
    self[name] = value
  end
  self.parameters, self.state = parameters, {}
  for index, parameter in ipairs(parameters) do
    if type(parameter) ~= "table" or not tensor.is_tensor(parameter.value) or not tensor.is_tensor(parameter.grad) then
      error(("optim.adamw: item %d is no parameter: it needs the tensors `value` and `grad`"):format(index), 2)
    end
    self.state[index] =
      { step = 0, exp_avg = parameter.value:clone():fill(0), exp_avg_sq = parameter.value:clone():fill(0) }
  end
  return setmetatable(self, AdamW)
end

return optim
