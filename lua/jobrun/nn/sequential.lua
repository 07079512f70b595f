-- Layers, one after another.
local Layer = require "jobrun.nn.layer"
local call_options = require "jobrun.base.call_options"
local parameters = require "jobrun.nn.parameters"
local replay = require "jobrun.nn.replay"

---@class jobrun.Sequential: jobrun.Layer
---@field layers jobrun.Layer[]
---@field private plan? {layers: jobrun.Layer[], steps: jobrun.Layer[]}
---@field private input? any
local Sequential = Layer.subclass()

-- Of each layer's last use by any container: that container's input, and the layer's place in it.
local last_inputs, last_places = setmetatable({}, { __mode = "k" }), setmetatable({}, { __mode = "k" })

---What to run for each layer. It is worked out again if the job has changed the list.
---@private
---@return jobrun.Layer[]
function Sequential:steps()
  local layers, planned = self.layers, self.plan and self.plan.layers
  local is_current = planned ~= nil and #planned == #layers
  for index, layer in ipairs(planned or {}) do
    is_current = is_current and layer == layers[index]
  end
  if not is_current then
    self.plan = { layers = table.move(layers, 1, #layers, 1, {}), steps = replay.where_shared(self, layers) }
  end
  return self.plan.steps
end

---@param input jobrun.Tensor
---@return jobrun.Tensor
function Sequential:forward(input)
  self.input = input
  for index, step in ipairs(self:steps()) do
    local layer = self.layers[index]
    last_inputs[layer], last_places[layer] = self.input, index
    input = step:forward(input)
  end
  return input
end

---Two models may begin with the same layers and get the same input, since those then hold the same again.
---@private
---@param index integer
function Sequential:check_unspoilt(index)
  local layer = self.layers[index]
  if self.input and layer.keeps_input and (last_inputs[layer] ~= self.input or last_places[layer] ~= index) then
    error(
      ("nn.sequential: another model has run item %d since this one's forward; "):format(index)
        .. "call backward before that, or put both models in one nn.sequential",
      3
    )
  end
end

---@param grad jobrun.Tensor
---@param wants_input? boolean False saves the first layer's work on a gradient that nobody reads.
---@return jobrun.Tensor?
function Sequential:backward(grad, wants_input)
  local steps = self:steps()
  ---@type jobrun.Tensor?
  local passed = grad
  for index = #steps, 1, -1 do
    -- A repeated layer is about to run forward again.
    if steps[index] == self.layers[index] then
      self:check_unspoilt(index)
    end
    passed = steps[index]:backward(assert(passed, "a layer's backward returned no gradient"), index > 1 or wants_input)
  end
  return passed
end

---Named as in PyTorch: "0.weight" is the first layer's.
---@return jobrun.Parameter[]
function Sequential:named_parameters()
  local all = {}
  for index, layer in ipairs(self.layers) do
    for _, parameter in ipairs(layer.named_parameters and layer:named_parameters() or {}) do
      all[#all + 1] = parameters.prefixed((index - 1) .. ".", parameter)
    end
  end
  return parameters.distinct(all)
end

---@param layers jobrun.Layer[]|table
---@return jobrun.Sequential
return function(layers, ...)
  call_options.refuse_spare("nn.sequential", ...)
  if type(layers) ~= "table" or layers.forward then
    error("nn.sequential takes a list of layers, as in nn.sequential { nn.relu() }", 2)
  end
  for index, layer in ipairs(layers) do
    if type(layer) ~= "table" or not (layer.forward and layer.backward) then
      error(("nn.sequential: item %d is no layer: it needs :forward and :backward"):format(index), 2)
    end
  end
  for key, value in pairs(call_options.beside_list(layers)) do
    if type(value) == "table" then
      error(("nn.sequential: the item at '%s' would be left out; give a list without names or holes"):format(key), 2)
    end
  end
  return Layer.instance(Sequential, { layers = layers })
end
