-- y = x Wᵀ + b
local Layer = require "jobrun.internal.nn.layer"
local tensor = require "jobrun.tensor"
local uses = require "jobrun.internal.nn.uses"
local warning = require "jobrun.internal.base.warning"

---@class jobrun.Linear: jobrun.Layer
---@field weight jobrun.Parameter [out, in]
---@field bias? jobrun.Parameter [out]
---@field in_features integer
---@field out_features integer
local Linear = Layer.subclass()

---@param input jobrun.Tensor [N, in]
---@return jobrun.Tensor
function Linear:forward(input)
  local shape = Layer.shape_of_input("linear", input, 2, self.in_features)
  local output = self:buffer("output", { shape[1], self.out_features }, input)
  self.saved = input
  tensor.matmul(input, self.weight.value, { transpose_b = true, out = output })
  if self.bias then
    output:add_(self.bias.value)
  end
  return output
end
uses.track(Linear)

---@param grad jobrun.Tensor
---@param wants_input? boolean
---@return jobrun.Tensor?
function Linear:backward(grad, wants_input)
  Layer.refuse_options(wants_input)
  local input, weight, bias = self:from_forward(), self.weight, self.bias
  if weight.requires_grad then
    tensor.matmul(grad, input, { transpose_a = true, accumulate = true, out = weight.grad })
  end
  if bias and bias.requires_grad then
    bias.grad:add_(grad:sum(1, self:buffer("bias", { self.out_features }, grad)))
  end
  if wants_input == false then
    return nil
  end
  return (tensor.matmul(grad, weight.value, { out = self:buffer("grad", input:shape(), grad) }))
end

---@param in_features integer
---@param out_features integer
---@param options? jobrun.LayerOptions|false
---@return jobrun.Linear
return function(in_features, out_features, options, ...)
  if options == false then
    -- It may be what `on_gpu and { device = "cuda" }` gives.
    warning.once "nn.linear: false stands for no options, so this layer has a bias; for none, write { bias = false }"
    options = nil
  end
  options = options or {}
  Layer.check_arguments("linear", { in_features, out_features }, options, " bias dtype device ", ...)
  local self = Layer.instance(Linear, { in_features = in_features, out_features = out_features })
  self.weight = self:add_parameter("weight", { out_features, in_features }, in_features, options)
  if options.bias ~= false then
    self.bias = self:add_parameter("bias", { out_features }, in_features, options)
  end
  return self
end
