-- A model's weights by name.
local call_options = require "jobrun.internal.base.call_options"
local float8 = require "jobrun.internal.data.float8"
local parameters = require "jobrun.internal.nn.parameters"
local stored_names = require "jobrun.internal.nn.stored_names"
local tensor = require "jobrun.tensor"
local text = require "jobrun.internal.base.text"
local warning = require "jobrun.internal.base.warning"

local state_dict = {}

---@param model jobrun.Layer
---@return table<string, jobrun.Tensor> weights The model's own tensors, and no copies.
function state_dict.of(model)
  local weights = {}
  for _, parameter in ipairs(model:named_parameters()) do
    for _, name in ipairs(parameters.names(parameter)) do
      weights[name] = parameter.value
    end
  end
  return weights
end

---@param value jobrun.Tensor
---@return string
local function shape_of(value)
  return "[" .. table.concat(value:shape(), ", ") .. "]"
end

---@param value any
---@return boolean is_one A tensor, or what a checkpoint's reader leaves for one that jobrun can't hold.
function state_dict.is_weight(value)
  local class = type(value) == "table" and rawget(value, "__class__")
  if type(class) == "string" then
    return class:find("^a tensor of ") ~= nil or class:find("^torch%._%a+%._rebuild_") ~= nil
  end
  return tensor.is_tensor(value)
end

---Parts of the names under which quantisers keep what a weight's numbers mean.
local SCALES = { "scale", "scb", "absmax", "quant", "zero_point" }
local EXACT_SCALES = { "_scale", "_scale_inv", "scale_weight" }

---@param weight jobrun.Tensor
---@param name string Its key.
---@param other string A key that the model has no use for.
---@return boolean
local function is_scale(weight, name, other)
  local module = name:match "^.*%." or ""
  local is_beside = other:sub(1, #module) == module and not other:find(".", #module + 1, true)
  if weight:dtype() == "float32" or not (is_beside or other:sub(1, #name) == name) then
    return false
  end
  if weight:dtype():find "int" or float8.is_widened[weight] then
    for _, part in ipairs(SCALES) do
      if other:sub(#module + 1):lower():find(part, 1, true) then
        return true
      end
    end
  end
  -- A copy of a float8 tensor is plain bfloat16, beside which most of those names may be a layer's own.
  for _, ending in ipairs(EXACT_SCALES) do
    if other == name .. ending or name == module .. "weight" and other == module .. ending then
      return true
    end
  end
  return false
end

---@param weights table
---@param key any
---@param leftovers any[] The keys that the model has no use for.
---@return string? reason Its numbers can't be taken as the weight.
local function unusable(weights, key, leftovers)
  local value = weights[key]
  if not tensor.is_tensor(value) then
    local class = type(value) == "table" and value.__class__
    return class and text.excerpt(tostring(class)) or "a " .. type(value)
  end
  -- A quantised weight means nothing without its scale.
  for _, other in ipairs(leftovers) do
    if is_scale(value, tostring(key), tostring(other)) then
      return "quantised, with " .. text.excerpt(tostring(other))
    end
  end
end

---@param weights table
---@param keys any[] Of tensors.
---@return boolean
local function all_agree(weights, keys)
  local first = weights[keys[1]]
  for index = 2, #keys do
    local other = weights[keys[index]]
    if not tensor.is_tensor(other) or other:to(first:dtype()):tobytes() ~= first:tobytes() then
      return false
    end
  end
  return true
end

---@param map table
---@return any[] keys In an order that all ranks agree on.
local function keys_in_order(map)
  local keys = {}
  for key in pairs(map) do
    keys[#keys + 1] = key
  end
  table.sort(keys, function(a, b)
    return tostring(a) < tostring(b)
  end)
  return keys
end

local DIFFERENCES = { "missing", "extra", "misshapen", "unusable" }

---@param weights table
---@param own table<string, jobrun.Tensor>
---@param makers table<jobrun.Tensor, string|false>
---@return table<jobrun.Tensor, jobrun.Tensor> sources For the model's tensors that fit.
---@return table<string, string[]> differences By kind.
---@return string? prefix One that was guessed.
local function compare(weights, own, makers)
  local names, prefix = stored_names.match(weights, own)
  local keys_of, sources, found, leftovers = {}, {}, {}, {}
  for _, kind in ipairs(DIFFERENCES) do
    found[kind] = {}
  end
  for _, key in ipairs(keys_in_order(names)) do
    local name = names[key]
    if own[name] then
      keys_of[own[name]] = keys_of[own[name]] or {}
      -- Under a tied weight's other names, a file may hold the tensors that the tying replaced.
      local keys = keys_of[own[name]]
      table.insert(keys, name == makers[own[name]] and 1 or #keys + 1, key)
    else
      leftovers[#leftovers + 1] = key
      if tensor.is_tensor(weights[key]) then
        table.insert(found.extra, text.excerpt(name))
      end
    end
  end
  table.sort(found.extra)
  for _, name in ipairs(text.sorted_keys(own)) do
    -- A shared tensor has several names, and safetensors stores only one of them.
    local target, keys = own[name], keys_of[own[name]]
    local given, reason
    if keys then
      given, reason = weights[keys[1]], unusable(weights, keys[1], leftovers)
    end
    if not keys then
      table.insert(found.missing, name)
    elseif reason then
      table.insert(found.unusable, ("%s (%s)"):format(name, reason))
    elseif shape_of(given) ~= shape_of(target) then
      table.insert(found.misshapen, ("%s (%s there, %s here)"):format(name, shape_of(given), shape_of(target)))
    else
      if not sources[target] and not all_agree(weights, keys) then
        local message = "%s are one tensor in the model, but differ in the weights; taking %s"
        warning.once(message:format(text.series(keys), keys[1]))
      end
      sources[target] = given
    end
  end
  return sources, found, prefix
end

---@param model jobrun.Layer
---@param weights table<string, jobrun.Tensor>
---@param options? {strict: boolean?} Unless `strict` is false, any difference raises and nothing is loaded.
---@return string[] differences
function state_dict.load(model, weights, options)
  if type(options) == "table" then
    call_options.checked(options, { strict = "boolean" }, 2)
  end
  local makers = {}
  for _, parameter in ipairs(model:named_parameters()) do
    makers[parameter.value] = parameters.maker(parameter)
  end
  local sources, found, prefix = compare(weights, state_dict.of(model), makers)
  local differences = {}
  for _, kind in ipairs(DIFFERENCES) do
    if #found[kind] > 0 then
      differences[#differences + 1] = kind .. " " .. text.series(found[kind])
    end
  end
  if #differences > 0 and ((options or {}).strict ~= false or next(sources) == nil) then
    local advice = #found.unusable > 0 and "\nsave the unusable ones as dense tensors of float32 or bfloat16" or ""
    error("the weights don't fit the model:\n  " .. table.concat(differences, "\n  ") .. advice, 0)
  end
  if prefix and #differences > 0 then
    warning.once(("no name fits the model as it is; taking the weights under %s"):format(text.quote(prefix)))
  end
  for target, source in pairs(sources) do
    target:copy_(source)
  end
  return differences
end

return state_dict
