-- What all layers share: parameters, and buffers that are kept from step to step.
local call_options = require "jobrun.internal.base.call_options"
local lazy = require "jobrun.internal.base.lazy"
local parameters = require "jobrun.internal.nn.parameters"
local tensor = require "jobrun.tensor"

local spare_argument = lazy "jobrun.internal.base.spare_argument"
local state_dict = lazy "jobrun.internal.nn.state_dict"

---@class jobrun.Parameter
---@field name string
---@field value jobrun.Tensor
---@field grad jobrun.Tensor
---@field requires_grad boolean False freezes it.
---@field aliases? string[] Its other names, if layers share it.
---@field maker? string|false See `parameters.maker`.

---@class jobrun.LayerOptions
---@field bias? boolean Default true.
---@field dtype? string
---@field device? string

---A layer's results are its own buffers, and hold until its next call.
---@class jobrun.Layer
---@field forward fun(self: jobrun.Layer, input: jobrun.Tensor): jobrun.Tensor
---@field backward fun(self: jobrun.Layer, grad: jobrun.Tensor, wants_input?: boolean): jobrun.Tensor?
---@field protected parameters jobrun.Parameter[]
---@field protected buffers table<string, {shape: integer[], tensor: jobrun.Tensor}>
---@field protected saved? jobrun.Tensor What `forward` left for `backward`.
local Layer = {}
Layer.__index = Layer

---A class of layers.
---@return any
function Layer.subclass()
  local class = setmetatable({}, Layer)
  class.__index = class
  return class
end

---@param class table
---@param fields? table
---@return any
function Layer.instance(class, fields)
  fields = fields or {}
  fields.parameters, fields.buffers = {}, {}
  return setmetatable(fields, class)
end

---Raises, at the user's call, unless the sizes are positive integers and the options are known.
---@param name string
---@param sizes {[1]: any, [2]: any}
---@param options any
---@param known string Their names, each between spaces.
---@param spare any The argument after the options.
function Layer.check_arguments(name, sizes, options, known, spare)
  for index = 1, 2 do
    local size = sizes[index]
    if type(size) ~= "number" or not math.tointeger(size) or size < 1 then
      error(("nn.%s: argument %d must be a positive integer, found %s"):format(name, index, tostring(size)), 3)
    end
  end
  if type(options) ~= "table" then
    error(("nn.%s: argument 3 must be a table of options, found %s"):format(name, type(options)), 3)
  end
  for key in pairs(options) do
    if not known:find(" " .. tostring(key) .. " ", 1, true) then
      error(("nn.%s: unknown option '%s'; there are%s"):format(name, key, known:sub(1, -2)), 3)
    end
  end
  if not call_options.is_switch(options.bias) then
    error(("nn.%s: bias must be true or false, found %s"):format(name, tostring(options.bias)), 3)
  end
  if type(spare) == "number" or type(spare) == "table" or spare == false then
    local message = ("nn.%s takes three arguments; put the rest in its table of options"):format(name)
    if spare_argument.is_written(4, message, false, 2) then
      error(message, 3)
    end
  end
end

---For a layer without settings. Raises on an argument that asks for another layer than this.
---@param name string
---@param harmless table By position or option: the value that changes nothing, or true for any.
---@param ... any
function Layer.check_no_settings(name, harmless, ...)
  local given = type((...)) == "table" and ... or { ... }
  for key, value in pairs(given) do
    local is_harmless = harmless[key] == true or harmless[key] == value or key == "device" or key == "dtype"
    if not is_harmless and not (math.type(key) and type(value) == "boolean") then
      local found = math.type(key) and tostring(value) or ("%s = %s"):format(key, value)
      error(("nn.%s has no settings, and would ignore %s"):format(name, found), 3)
    end
  end
end

---Drawn as PyTorch draws it, with a seed from `math.random`.
---@param name string
---@param shape integer[]
---@param fan_in integer
---@param options jobrun.LayerOptions
---@return jobrun.Parameter
function Layer:add_parameter(name, shape, fan_in, options)
  local bound = 1 / math.sqrt(fan_in)
  local parameter = {
    name = name,
    value = tensor.zeros(shape, options.dtype, options.device):uniform_(math.random(0), -bound, bound),
    grad = tensor.zeros(shape, options.dtype, options.device),
    requires_grad = true,
  }
  table.insert(self.parameters, parameter)
  return parameter
end

---@param name string
---@param shape integer[]
---@param like jobrun.Tensor Gives the dtype and the device.
---@return jobrun.Tensor
function Layer:buffer(name, shape, like)
  local kept = self.buffers[name]
  local fits = kept ~= nil
    and #kept.shape == #shape
    and kept.tensor:dtype() == like:dtype()
    and kept.tensor:device() == like:device()
  for dim = 1, #shape do
    fits = fits and kept.shape[dim] == shape[dim]
  end
  if not fits then
    kept = { shape = shape, tensor = tensor.zeros(shape, like:dtype(), like:device()) }
    self.buffers[name] = kept
  end
  return kept.tensor
end

---@param name string
---@param input any
---@param dims? integer
---@param features? integer The size of its second dimension.
---@return integer[] shape
function Layer.shape_of_input(name, input, dims, features)
  local shape = tensor.is_tensor(input) and input:shape()
  if not shape or (dims and (#shape ~= dims or shape[2] ~= features)) then
    local expected = ""
    if dims then
      expected = (" of shape [N, %d%s]"):format(features, dims == 4 and ", H, W" or "")
    end
    error(("%s: expected a tensor%s, found %s"):format(name, expected, tostring(input)), 3)
  end
  return shape
end

---@param name string The method's.
---@param given any What it was given, though it takes nothing.
function Layer.refuse_prefix(name, given)
  if type(given) == "string" and given ~= "" or type(given) == "table" and next(given) ~= nil then
    error(("%s takes no prefix or options"):format(name), 3)
  end
end

---Call it straight from `backward`.
---@param wants_input any
function Layer.refuse_options(wants_input)
  local message = "backward takes no options; to skip the input's gradient, write backward(grad, false)"
  if type(wants_input) == "table" and spare_argument.is_written(3, message, false, 2) then
    error(message, 3)
  end
end

---@return jobrun.Tensor
function Layer:from_forward()
  if not self.saved then
    error("backward comes after forward", 3)
  end
  return self.saved
end

---In the order in which they were made.
---@return jobrun.Parameter[]
function Layer:named_parameters(...)
  Layer.refuse_prefix("named_parameters", ...)
  local list = {}
  for index, made in ipairs(self.parameters) do
    -- After `b.weight = a.weight`, the field is what the layer computes with.
    local field = rawget(self, made.name)
    local is_replaced = field ~= made and type(field) == "table" and field.name == made.name
    list[index] = is_replaced and parameters.borrowed(field) or made
  end
  return list
end

---@return table<string, jobrun.Tensor>
function Layer:state_dict(...)
  Layer.refuse_prefix("state_dict", ...)
  return state_dict.of(self)
end

---@param weights table<string, jobrun.Tensor>
---@param options? {strict: boolean?}
---@return string[] differences
function Layer:load_state_dict(weights, options)
  return state_dict.load(self, weights, options)
end

return Layer
