-- Tells whether a PyTorch optimizer is AdamW. Its state doesn't name its class, and many keep the same two moments.
local text = require "jobrun.internal.base.text"

local pytorch_rule = {}

---Settings that change the rule, with the value at which they don't.
local SWITCHES = {
  amsgrad = false,
  maximize = false,
  caution = false,
  corrected_weight_decay = false,
  bias_correction = true,
  correct_bias = true,
}

---Settings that only another optimizer has. Unknown ones pass, since trainers keep notes of their own in a group.
local MARKS = {
  momentum_decay = "NAdam",
  trust_clip = "LAMB",
  max_coeff = "LAMB",
  wd_ratio = "AdamP",
  clip_exp = "ADOPT",
  mars_type = "MARS",
  buffer = "RAdam or AdaBelief",
}

local ADAM_STATE = { step = true, exp_avg = true, exp_avg_sq = true }

---@param group table
---@return string? difference
function pytorch_rule.of_group(group)
  if not group.betas then
    return "it has no betas"
  end
  for _, name in ipairs(text.sorted_keys(MARKS)) do
    if group[name] ~= nil then
      return ("it has %s, as %s does"):format(name, MARKS[name])
    end
  end
  for _, name in ipairs(text.sorted_keys(SWITCHES)) do
    local is_on = group[name] ~= false and group[name] ~= 0
    if group[name] ~= nil and is_on ~= SWITCHES[name] then
      return ("it has %s=%s"):format(name, is_on)
    end
  end
  -- Of the classes that can maximize, only Adam and AdamW know amsgrad.
  if group.maximize ~= nil and group.amsgrad == nil then
    return "it has the settings of another of Adam's kin, such as RAdam or NAdamW"
  elseif group.decoupled_weight_decay == false and (group.weight_decay or 0) ~= 0 then
    return "it is Adam, which adds its weight_decay to the gradient"
  end
end

---@param state table One parameter's.
---@return string? difference
function pytorch_rule.of_state(state)
  for name in pairs(state) do
    if not ADAM_STATE[name] then
      return "it keeps " .. text.excerpt(tostring(name))
    end
  end
end

return pytorch_rule
