-- Where trainers put the weights, the optimizer and the step in a checkpoint's table.
local is_weight = require("jobrun.internal.nn.state_dict").is_weight
local one_element = require "jobrun.internal.data.one_element"
local pytorch_layout = require "jobrun.internal.optim.pytorch_layout"
local text = require "jobrun.internal.base.text"

local contents = {}

local WEIGHTS_KEYS = { "model", "state_dict", "model_state_dict", "module", "net", "model_state" }
local OPTIMIZER_KEYS =
  { "optimizer", "optimizer_state_dict", "optimizer_state", "last_optimizer_state", "optim", "optimizer_0" }
local SEVERAL = "it has several optimizers, and jobrun can't tell which is the model's"
local STEP_KEYS = { "step", "global_step", "global_steps" }

---@param value any
---@return boolean
local function holds_weights(value)
  if type(value) ~= "table" then
    return false
  end
  for _, item in pairs(value) do
    if is_weight(item) then
      return true
    end
  end
  return false
end

---@param state table
---@return table?
local function named_weights(state)
  for _, key in ipairs(WEIGHTS_KEYS) do
    if holds_weights(state[key]) then
      return state[key]
    end
  end
end

---torch.distributed.checkpoint is often given one object that holds all the rest.
---@param state table
---@return table
local function innermost(state)
  if type(state.app) == "table" and not named_weights(state) and named_weights(state.app) then
    return state.app
  end
  return state
end

---@param state table
---@return table
function contents.weights(state)
  local weights = named_weights(innermost(state))
  if weights then
    return weights
  elseif holds_weights(state) then
    return state
  end
  local keys = {}
  for key in pairs(state) do
    keys[#keys + 1] = text.excerpt(tostring(key))
  end
  table.sort(keys)
  local found
  if state.__class__ then
    found = ("a whole %s; save its state_dict()"):format(state.__class__)
  else
    found = text.series(keys)
  end
  error("it has no weights by name; it holds " .. found, 0)
end

---@param state table
---@return table? optimizer
---@return string? problem
function contents.optimizer(state)
  state = innermost(state)
  local listed = type(state.optimizer_states) == "table" and state.optimizer_states or {}
  if listed[2] or state.optimizer_1 then
    return nil, SEVERAL
  end
  for _, key in ipairs(OPTIMIZER_KEYS) do
    if type(state[key]) == "table" then
      return state[key]
    end
  end
  local others = pytorch_layout.among(state)
  if type(listed[1]) == "table" then
    return listed[1]
  elseif others[2] then
    return nil, SEVERAL
  elseif others[1] then
    return others[1]
  elseif state.param_shapes and state.ds_version then
    return nil, "its optimizer's state is in DeepSpeed's ZeRO partitions, which jobrun doesn't read"
  end
  return nil, "it has no optimizer's state"
end

---@param value any
---@return integer?
local function as_step(value)
  value = one_element.unwrap(value)
  if type(value) == "number" and value >= 0 then
    return math.tointeger(value)
  end
  return nil
end

---@param state table
---@return integer? step
---@return string? doubtful_key Where it was, if a trainer may count batches there, or go on from an earlier training.
function contents.step(state)
  if state.unreadable_step then
    error(state.unreadable_step, 0)
  end
  local is_lightnings = state.optimizer_states or state.optimizer_0
  local holders = { state, innermost(state) }
  if type(state.train_state) == "table" then
    table.insert(holders, state.train_state)
  end
  for _, holder in ipairs(holders) do
    for _, key in ipairs(STEP_KEYS) do
      if as_step(holder[key]) then
        local is_doubtful = key == "global_step" and not is_lightnings
        return as_step(holder[key]), is_doubtful and key or nil
      end
    end
  end
  -- fairseq's
  local history = state.optimizer_history
  if type(history) == "table" and type(history[#history]) == "table" then
    return as_step(history[#history].num_updates)
  end
  return nil
end

return contents
