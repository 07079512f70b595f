-- A model's weights by name.
local call_options = require "jobrun.base.call_options"
local parameters = require "jobrun.nn.parameters"
local tensor = require "jobrun.tensor"
local text = require "jobrun.base.text"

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

---DistributedDataParallel, torch.compile and Lightning put these in front of every name.
local PREFIXES = { module = true, _orig_mod = true, model = true }

---@param weights table
---@param own table
---@return table<string, any>
local function without_prefixes(weights, own)
  local bare = {}
  for key, value in pairs(weights) do
    local name = tostring(key)
    while not own[name] and PREFIXES[name:match("^(.-)%.")] do
      name = name:match("%.(.*)$")
    end
    bare[name] = value
  end
  return bare
end

---@param model jobrun.Layer
---@param weights table<string, jobrun.Tensor>
---@param options? {strict: boolean?} Unless `strict` is false, any difference raises and nothing is loaded.
---@return string[] differences
function state_dict.load(model, weights, options)
  if type(options) == "table" then
    call_options.checked(options, { strict = "boolean" }, 2)
  end
  local own = state_dict.of(model)
  local given = without_prefixes(weights, own)
  local missing, extra, misshapen, fitting = {}, {}, {}, {}
  for _, name in ipairs(text.sorted_keys(own)) do
    if not tensor.is_tensor(given[name]) then
      missing[#missing + 1] = name
    elseif shape_of(given[name]) ~= shape_of(own[name]) then
      misshapen[#misshapen + 1] = ("%s (%s there, %s here)"):format(name, shape_of(given[name]), shape_of(own[name]))
    else
      fitting[#fitting + 1] = name
    end
  end
  for _, name in ipairs(text.sorted_keys(given)) do
    extra[#extra + 1] = not own[name] and tensor.is_tensor(given[name]) and text.excerpt(name) or nil
  end
  local differences = {}
  for index, names in ipairs { missing, extra, misshapen } do
    differences[#differences + 1] = #names > 0 and ({ "missing ", "extra ", "misshapen " })[index] .. text.series(names)
      or nil
  end
  if #differences > 0 and ((options or {}).strict ~= false or #fitting == 0) then
    error("the weights don't fit the model:\n  " .. table.concat(differences, "\n  "), 0)
  end
  for _, name in ipairs(fitting) do
    own[name]:copy_(given[name])
  end
  return differences
end

return state_dict
