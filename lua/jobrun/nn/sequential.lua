-- Layers, one after another.
local Layer = require "jobrun.nn.layer"

---@class jobrun.Sequential: jobrun.Layer
---@field layers jobrun.Layer[]
local Sequential = Layer.subclass()

---@param input jobrun.Tensor
---@return jobrun.Tensor
function Sequential:forward(input)
  for _, layer in ipairs(self.layers) do
    input = layer:forward(input)
  end
  return input
end

---@param grad jobrun.Tensor
---@param wants_input? boolean False saves the first layer's work on a gradient that nobody reads.
---@return jobrun.Tensor?
function Sequential:backward(grad, wants_input)
  ---@type jobrun.Tensor?
  local passed = grad
  for index = #self.layers, 1, -1 do
    passed =
      self.layers[index]:backward(assert(passed, "a layer's backward returned no gradient"), index > 1 or wants_input)
  end
  return passed
end

---Named as in PyTorch: "0.weight" is the first layer's.
---@return jobrun.Parameter[]
function Sequential:named_parameters()
  local all = {}
  for index, layer in ipairs(self.layers) do
    for _, parameter in ipairs(layer.named_parameters and layer:named_parameters() or {}) do
      -- Only the name is its own, so freezing it, or replacing its gradient, reaches the layer.
      all[#all + 1] = setmetatable(
        { name = (index - 1) .. "." .. parameter.name },
        { __index = parameter, __newindex = parameter }
      )
    end
  end
  return all
end

---@param layers jobrun.Layer[]
---@return jobrun.Sequential
return function(layers)
  if type(layers) ~= "table" or rawget(layers, "parameters") then
    error("nn.sequential takes a list of layers, as in nn.sequential { nn.relu() }", 2)
  end
  for index, layer in ipairs(layers) do
    if type(layer) ~= "table" or not (layer.forward and layer.backward) then
      error(("nn.sequential: item %d is no layer: it needs :forward and :backward"):format(index), 2)
    end
  end
  return Layer.instance(Sequential, { layers = layers })
end
