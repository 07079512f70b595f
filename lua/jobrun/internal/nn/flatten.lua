-- [N, ...] as [N, the product of the rest]
local Layer = require "jobrun.internal.nn.layer"
local uses = require "jobrun.internal.nn.uses"

---@class jobrun.Flatten: jobrun.Layer
local Flatten = Layer.subclass()

---@param input jobrun.Tensor
---@return jobrun.Tensor
function Flatten:forward(input)
  local shape, features = Layer.shape_of_input("flatten", input), 1
  -- Multiplied out, since -1 says nothing in an empty batch.
  for dim = 2, #shape do
    features = features * shape[dim]
  end
  self.saved = input
  return input:view { shape[1] or 1, features }
end
uses.track(Flatten)

---@param grad jobrun.Tensor
---@return jobrun.Tensor
function Flatten:backward(grad)
  return grad:view(self:from_forward():shape())
end

---@return jobrun.Flatten
return function(...)
  -- PyTorch's defaults.
  Layer.check_no_settings("flatten", { 1, -1, start_dim = 1, end_dim = -1 }, ...)
  return Layer.instance(Flatten)
end
