-- AdamW, as PyTorch computes it.
local call_options = require "jobrun.internal.base.call_options"
local distinct = require("jobrun.internal.nn.parameters").distinct
local one_element = require "jobrun.internal.data.one_element"
local pytorch_layout = require "jobrun.internal.optim.pytorch_layout"
local pytorch_state = require "jobrun.internal.optim.pytorch_state"
local tensor = require "jobrun.tensor"

---@class jobrun.AdamWOptions
---@field lr? number Default 1e-3.
---@field betas? number[] Default { 0.9, 0.999 }.
---@field eps? number Default 1e-8.
---@field weight_decay? number Default 0.01.

---What it leaves out, it takes from the optimizer.
---@class jobrun.ParameterGroup: jobrun.AdamWOptions
---@field params jobrun.Parameter[]

---@alias jobrun.Moments {step: integer, exp_avg: jobrun.Tensor, exp_avg_sq: jobrun.Tensor}

---@class jobrun.AdamW: jobrun.AdamWOptions
---@field param_groups jobrun.ParameterGroup[]|{order: jobrun.Parameter[]?} `order` is the model's own.
---@field lr_factor number Scales every group's rate; a schedule sets it.
---@field private parameters jobrun.Parameter[] Of all groups, in turn.
---@field private members table<table, jobrun.Parameter[]> For the groups that list a tensor again.
---@field private state table<jobrun.Parameter, jobrun.Moments>
local AdamW = {}
AdamW.__index = AdamW

local DEFAULTS = { lr = 1e-3, betas = { 0.9, 0.999 }, eps = 1e-8, weight_decay = 0.01 }

---Gradients add up until this is called.
function AdamW:zero_grad()
  for _, parameter in ipairs(self.parameters) do
    parameter.grad:fill(0)
  end
end

---@param group jobrun.ParameterGroup
---@return jobrun.Parameter[] parameters Those that it steps.
function AdamW:members_of(group)
  return self.members[group] or group.params
end

function AdamW:step(...)
  if type((...)) == "function" or type((...)) == "table" then
    error("step takes no closure or options; run forward and backward first, and set the rate in `lr`", 2)
  end
  for _, group in ipairs(self.param_groups) do
    local betas = group.betas or self.betas or DEFAULTS.betas
    local settings =
      { lr = (group.lr or self.lr) * self.lr_factor, beta1 = betas[1], beta2 = betas[2], eps = group.eps or self.eps }
    settings.weight_decay = group.weight_decay or self.weight_decay
    for _, parameter in ipairs(self:members_of(group)) do
      if parameter.requires_grad ~= false then
        local state = self.state[parameter]
        state.step = state.step + 1
        settings.step = state.step
        tensor.adamw_(parameter.value, parameter.grad, state.exp_avg, state.exp_avg_sq, settings)
      end
    end
  end
end

---@return integer
function AdamW:steps_taken()
  local most = 0
  for _, state in pairs(self.state) do
    most = math.max(most, state.step)
  end
  return most
end

---@private
---@return string[] keys For each parameter its name, with its place added if two models have the same one.
function AdamW:keys()
  local keys, is_taken = {}, {}
  for index, parameter in ipairs(self.parameters) do
    local name = parameter.name or tostring(index)
    keys[index] = is_taken[name] and ("%s#%d"):format(name, index) or name
    is_taken[name] = true
  end
  return keys
end

---@return {state: table<string, jobrun.Moments>} state By the parameters' names; the tensors are no copies.
function AdamW:state_dict()
  local by_name = {}
  for index, key in ipairs(self:keys()) do
    by_name[key] = self.state[self.parameters[index]]
  end
  return { state = by_name }
end

---@param theirs any
---@param parameter jobrun.Parameter
---@param name string
---@return integer step
local function checked_step(theirs, parameter, name)
  local moment = pytorch_state.misfit(theirs, parameter)
  if moment then
    error(
      ("the optimizer there is no AdamW, or has other groups: its %s of %s is missing or misshapen"):format(
        moment,
        name
      ),
      0
    )
  end
  local step = math.tointeger(one_element.unwrap(theirs.step))
  if not step then
    error(("the optimizer there has no count of steps for %s"):format(name), 0)
  end
  return step
end

---Takes the moments and steps, from `state_dict` or from PyTorch's. The settings stay as they are. It raises, and loads
---nothing, if the optimizer there would go on by another rule than AdamW's.
---@param saved table
---@param order? jobrun.Parameter[] The model's, by which PyTorch numbers them. Default: that of the groups.
---@return string[] differences The settings, other than the rate, that were not the same there.
function AdamW:load_state_dict(saved, order)
  saved = pytorch_layout.plain(saved)
  local keys, states, differences = self:keys(), {}, {}
  if type(saved.param_groups) == "table" then
    states, differences = pytorch_state.read(saved, self, self.parameters, type(order) == "table" and order or nil)
  else
    for index, parameter in ipairs(self.parameters) do
      local state = type(saved.state) == "table" and saved.state or {}
      -- A file with moments under each name of a tied weight has the true ones under its maker's.
      local is_renamed = parameter.maker ~= parameter.name and keys[index] == parameter.name
      local makers = is_renamed and state[parameter.maker]
      states[parameter] = makers or state[keys[index]] or {}
    end
  end
  local steps = {}
  for index, parameter in ipairs(self.parameters) do
    -- PyTorch has no state for a parameter that was never stepped.
    steps[parameter] = 0
    if states[parameter] then
      steps[parameter] = checked_step(states[parameter], parameter, keys[index])
    end
  end
  for parameter, own in pairs(self.state) do
    own.step = steps[parameter]
    for _, moment in ipairs { "exp_avg", "exp_avg_sq" } do
      if states[parameter] then
        own[moment]:copy_(states[parameter][moment])
      else
        own[moment]:fill(0)
      end
    end
  end
  return differences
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

---@param settings table
local function check_settings(settings)
  for name, value in pairs(settings) do
    if name ~= "params" and not DEFAULTS[name] then
      error(("optim.adamw: unknown option '%s'; there are lr, betas, eps and weight_decay"):format(name), 3)
    elseif name ~= "params" and not is_valid_setting(name, value) then
      error(
        ("optim.adamw: %s must be %s"):format(
          name,
          name == "betas" and "two numbers from 0 to below 1" or "a number from 0"
        ),
        3
      )
    end
  end
end

---@param list any
local function check_list(list)
  if type(list) ~= "table" then
    error("optim.adamw: a group needs `params`, a list of parameters", 3)
  end
  local key = next(call_options.beside_list(list))
  if key ~= nil then
    error(
      ("optim.adamw: '%s' would be ignored; parameters and groups go in lists, without names or holes"):format(key),
      3
    )
  end
end

---@param parameters jobrun.Parameter[]|jobrun.ParameterGroup[]
---@param options? jobrun.AdamWOptions
---@return jobrun.AdamW
return function(parameters, options, ...)
  call_options.refuse_spare("optim.adamw", ...)
  if type(parameters) ~= "table" or type(parameters[1]) ~= "table" or type(options or {}) ~= "table" then
    error("optim.adamw takes model:named_parameters(), or groups of them, and a table of options", 2)
  end
  check_list(parameters)
  if options and rawget(options, "params") then
    error("optim.adamw: `params` belongs in a group, and groups in the first argument", 2)
  end
  local self = {
    param_groups = parameters[1].params and parameters or { { params = parameters } },
    parameters = {},
    members = {},
    state = {},
    lr_factor = 1,
  }
  check_settings(options or {})
  for name, default in pairs(DEFAULTS) do
    self[name] = (options or {})[name] or default
  end
  local owners = {}
  for _, group in ipairs(self.param_groups) do
    check_list(group.params)
    check_settings(group)
    for index, parameter in ipairs(group.params) do
      if
        type(parameter) ~= "table"
        or not tensor.is_tensor(parameter.value)
        or not tensor.is_tensor(parameter.grad)
      then
        error(("optim.adamw: item %d is no parameter: it needs the tensors `value` and `grad`"):format(index), 2)
      end
      -- A tied weight goes with the group of the layer that made it.
      if parameter.maker ~= false then
        if (owners[parameter.value] or group) ~= group then
          error(("optim.adamw: %s is given twice, in two groups"):format(parameter.name or ("item " .. index)), 2)
        end
        owners[parameter.value] = group
      end
    end
  end
  for _, group in ipairs(self.param_groups) do
    local members = {}
    for _, parameter in ipairs(group.params) do
      owners[parameter.value] = owners[parameter.value] or group
      if owners[parameter.value] == group then
        members[#members + 1] = parameter
      end
    end
    members = distinct(members)
    if #members < #group.params then
      self.members[group] = members
    end
    for _, parameter in ipairs(members) do
      table.insert(self.parameters, parameter)
      self.state[parameter] =
        { step = 0, exp_avg = parameter.value:clone():fill(0), exp_avg_sq = parameter.value:clone():fill(0) }
    end
  end
  return setmetatable(self, AdamW)
end
