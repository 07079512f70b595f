-- Finds each parameter's moments in the state of a PyTorch optimizer, which as a rule only numbers them.
local one_element = require "jobrun.internal.data.one_element"
local pytorch_rule = require "jobrun.internal.optim.pytorch_rule"
local stored_names = require "jobrun.internal.nn.stored_names"
local tensor = require "jobrun.tensor"
local text = require "jobrun.internal.base.text"
local warning = require "jobrun.internal.base.warning"

local pytorch_state = {}

---One parameter there.
---@class jobrun.PytorchEntry
---@field group table
---@field name? string
---@field state? table

---@alias jobrun.Pairing table<jobrun.Parameter, jobrun.PytorchEntry>

---@param state any
---@param parameter jobrun.Parameter
---@return string? moment The first that it lacks in the parameter's shape.
function pytorch_state.misfit(state, parameter)
  local shape = table.concat(parameter.value:shape(), " ")
  for _, moment in ipairs { "exp_avg", "exp_avg_sq" } do
    local given = type(state) == "table" and state[moment]
    if not tensor.is_tensor(given) or table.concat(state[moment]:shape(), " ") ~= shape then
      return moment
    end
  end
end

---@param difference? string
local function refuse(difference)
  if difference then
    error("the optimizer there is no AdamW: " .. difference, 0)
  end
end

---@param saved table
---@return jobrun.PytorchEntry[]
local function entries_of(saved)
  local entries = {}
  local states = type(saved.state) == "table" and saved.state or {}
  local is_listed, lacks_state = {}, false
  for _, group in ipairs(saved.param_groups) do
    if type(group) ~= "table" or type(group.params) ~= "table" then
      refuse "one of its groups lists no parameters"
    end
    refuse(pytorch_rule.of_group(group))
    local names = type(group.param_names) == "table" and group.param_names or group.params
    for index, id in ipairs(group.params) do
      -- torch.distributed.checkpoint stores every key as text.
      local state = states[id] or states[tostring(id)]
      local entry = { group = group, name = type(names[index]) == "string" and names[index] or nil }
      if type(state) == "table" and next(state) ~= nil then
        refuse(pytorch_rule.of_state(state))
        -- Some fused optimizers count their steps by group.
        entry.state = { step = state.step or group.step, exp_avg = state.exp_avg, exp_avg_sq = state.exp_avg_sq }
      end
      entries[#entries + 1] = entry
      is_listed[tostring(id)], lacks_state = true, lacks_state or not entry.state
    end
  end
  for id in pairs(states) do
    if lacks_state and not is_listed[tostring(id)] then
      error("the optimizer there has moments that belong to none of its parameters, and parameters without any", 0)
    end
  end
  return entries
end

---@param entries jobrun.PytorchEntry[]
---@param parameters jobrun.Parameter[]
---@return jobrun.Pairing? pairing Nil unless both sides have names, and some are the same.
local function by_name(entries, parameters)
  local own, stored, pairing = {}, {}, {}
  for _, parameter in ipairs(parameters) do
    if not parameter.name or own[parameter.name] then
      return nil
    end
    own[parameter.name] = parameter
  end
  for index, entry in ipairs(entries) do
    stored[entry.name or index] = entry
  end
  for key, name in pairs(stored_names.match(stored, own)) do
    if own[name] and stored[key].name then
      pairing[own[name]] = stored[key]
    end
  end
  if next(pairing) == nil then
    return nil
  end
  for _, parameter in ipairs(parameters) do
    if not pairing[parameter] then
      error(("the optimizer there lacks %s"):format(parameter.name), 0)
    end
  end
  return pairing
end

---@param entries jobrun.PytorchEntry[]
---@param parameters jobrun.Parameter[] As many.
---@return jobrun.Pairing
local function in_turn(entries, parameters)
  local pairing = {}
  for index, parameter in ipairs(parameters) do
    pairing[parameter] = entries[index]
  end
  return pairing
end

---Most trainers make one group of the vectors, which don't decay, and one of the rest; either may come first.
---@param entries jobrun.PytorchEntry[]
---@param order jobrun.Parameter[] As many.
---@param vectors_first boolean
---@return jobrun.Pairing?
local function by_kind(entries, order, vectors_first)
  local first, second = {}, {}
  for _, parameter in ipairs(order) do
    local is_vector = #parameter.value:shape() <= 1
    table.insert(is_vector == vectors_first and first or second, parameter)
  end
  if #entries[1].group.params ~= #first then
    return nil
  end
  return in_turn(entries, table.move(second, 1, #second, #first + 1, first))
end

---@param pairing? jobrun.Pairing
---@return boolean
local function fits(pairing)
  for parameter, entry in pairs(pairing or {}) do
    if entry.state and pytorch_state.misfit(entry.state, parameter) then
      return false
    end
  end
  return pairing ~= nil
end

---@param parameters jobrun.Parameter[]
---@param order? jobrun.Parameter[]
---@return jobrun.Parameter[] sorted As they are, unless `order` has them all.
local function in_order(parameters, order)
  local by_value, sorted = {}, {}
  for _, parameter in ipairs(parameters) do
    by_value[parameter.value] = parameter
  end
  for _, other in ipairs(order or {}) do
    sorted[#sorted + 1], by_value[other.value] = by_value[other.value], nil
  end
  return #sorted == #parameters and sorted or parameters
end

---@param groups table[] Those there.
---@param optimizer jobrun.AdamW
---@return boolean
local function are_alike(groups, optimizer)
  for index, group in ipairs(optimizer.param_groups) do
    if not groups[index] or #groups[index].params ~= #optimizer:members_of(group) then
      return false
    end
  end
  return true
end

---@param entries jobrun.PytorchEntry[] Of one group.
---@param parameters jobrun.Parameter[] In the order of this optimizer's groups.
---@param order jobrun.Parameter[] The same, in the model's.
---@return jobrun.Pairing
local function from_one_group(entries, parameters, order)
  local as_grouped, as_modelled = in_turn(entries, parameters), in_turn(entries, order)
  if not fits(as_grouped) then
    return as_modelled
  end
  for index, parameter in ipairs(parameters) do
    if parameter ~= order[index] and fits(as_modelled) then
      warning.once(
        "the optimizer there has one group and no names; its moments go to the parameters in the order of this job's "
          .. "groups, though the model's order would fit too"
      )
      break
    end
  end
  return as_grouped
end

---@param entries jobrun.PytorchEntry[]
---@param groups table[] Those there.
---@param optimizer jobrun.AdamW
---@param parameters jobrun.Parameter[] In the order of this optimizer's groups.
---@param order jobrun.Parameter[] The same, in the model's.
---@return jobrun.Pairing
local function by_number(entries, groups, optimizer, parameters, order)
  if #entries ~= #parameters then
    error(("the optimizer there has %d parameters, and this one %d"):format(#entries, #parameters), 0)
  elseif #groups == 1 then
    -- `weight_decay_groups` has sorted them, and knows their order from before.
    return from_one_group(entries, optimizer.param_groups.order and order or parameters, order)
  end
  local pairing = in_turn(entries, parameters)
  if #groups == 2 and not fits(pairing) then
    for _, vectors_first in ipairs { true, false } do
      local other = by_kind(entries, order, vectors_first)
      if other and fits(other) then
        return other
      end
    end
  end
  if fits(pairing) and not are_alike(groups, optimizer) then
    warning.once(
      "the optimizer there has other groups than this job's, and no names; its moments go to the parameters in turn, "
        .. "which is right only if both list them in one order"
    )
  end
  return pairing
end

---@param value any
---@return number?
local function as_number(value)
  return tonumber(one_element.unwrap(value))
end

---@param setting any
---@return string
local function shown(setting)
  if type(setting) == "table" then
    return shown(as_number(setting[1]) or "?") .. ", " .. shown(as_number(setting[2]) or "?")
  end
  setting = as_number(setting) or setting
  return type(setting) == "number" and ("%g"):format(setting) or text.excerpt(tostring(setting))
end

---@param optimizer jobrun.AdamW
---@param pairing jobrun.Pairing
---@return string[]
local function other_settings(optimizer, pairing)
  local lines = {}
  for _, group in ipairs(optimizer.param_groups) do
    for _, parameter in ipairs(optimizer:members_of(group)) do
      for _, name in ipairs { "betas", "eps", "weight_decay" } do
        local theirs, ours = pairing[parameter].group[name], shown(group[name] or optimizer[name])
        if theirs and shown(theirs) ~= ours then
          lines[("%s (%s there, %s here)"):format(name, shown(theirs), ours)] = true
        end
      end
    end
  end
  return text.sorted_keys(lines)
end

---@param saved table With `param_groups`.
---@param optimizer jobrun.AdamW
---@param parameters jobrun.Parameter[] Those of its groups, in turn.
---@param order? jobrun.Parameter[] The model's.
---@return table<jobrun.Parameter, table?> states
---@return string[] differences
function pytorch_state.read(saved, optimizer, parameters, order)
  local entries, own_groups = entries_of(saved), optimizer.param_groups
  -- A single group's order is the job's own choice.
  if #own_groups > 1 then
    order = in_order(parameters, own_groups.order or order)
  else
    order = parameters
  end
  local pairing = by_name(entries, parameters)
  if not pairing and saved.needs_names then
    error("the optimizer there is flattened, which loses its order, and its names are not this one's", 0)
  end
  pairing = pairing or by_number(entries, saved.param_groups, optimizer, parameters, order)
  local states = {}
  for parameter, entry in pairs(pairing) do
    states[parameter] = entry.state
  end
  return states, other_settings(optimizer, pairing)
end

return pytorch_state
