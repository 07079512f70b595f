-- y = max(x, 0)
local Layer = require "jobrun.internal.nn.layer"
local uses = require "jobrun.internal.nn.uses"

---@class jobrun.Relu: jobrun.Layer
local Relu = Layer.subclass()

---@param input jobrun.Tensor
---@return jobrun.Tensor
function Relu:forward(input)
  self.saved = input:maximum(0, self:buffer("output", Layer.shape_of_input("relu", input), input))
  return self.saved
end
uses.track(Relu)

---@param grad jobrun.Tensor
---@param wants_input? boolean
---@return jobrun.Tensor?
function Relu:backward(grad, wants_input)
  Layer.refuse_options(wants_input)
  local output = self:from_forward()
  if wants_input == false then
    return nil
  end
  return (grad:where_positive(output, self:buffer("grad", output:shape(), grad)))
end

---@return jobrun.Relu
return function(...)
  Layer.check_no_settings("relu", { inplace = true }, ...)
  return Layer.instance(Relu)
end
