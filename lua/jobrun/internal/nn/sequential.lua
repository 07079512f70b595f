-- Layers, one after another.
local Layer = require "jobrun.internal.nn.layer"
local call_options = require "jobrun.internal.base.call_options"
local is_layer = require("jobrun.internal.nn.memory").is_layer
local parameters = require "jobrun.internal.nn.parameters"
local uses = require "jobrun.internal.nn.uses"
local warning = require "jobrun.internal.base.warning"

---@class jobrun.Sequential: jobrun.Layer
---@field layers jobrun.Layer[]
---@field protected buffers {places: jobrun.LayerPlace[]?, awaits_backward: boolean?}
local Sequential = Layer.subclass()

---@param input jobrun.Tensor
---@return jobrun.Tensor
function Sequential:forward(input)
  local pass = self.buffers
  pass.places, pass.awaits_backward = pass.places or {}, true
  for index, layer in ipairs(self.layers) do
    pass.places[index] = pass.places[index] or uses.new_place()
    input = uses.forward(pass.places[index], layer, input)
  end
  return input
end
uses.track(Sequential)

---A job may run a model forward as a whole and backward by parts, or the other way round. The later pass then counts.
---@private
---@return jobrun.LayerPlace[]? places Nil to take the layers as they are.
function Sequential:places_for_backward()
  local pass = self.buffers
  local places = pass.places
  if uses.is_outside() then
    local direct, by_parts = uses.direct_buffers(self), uses.were_run_directly(self.layers)
    if direct and direct.awaits_backward and (by_parts or direct ~= pass) then
      warning.once(
        "nn.sequential: this model has run again since its own forward, by parts or inside another; "
          .. "backward goes with that later pass"
      )
    end
    if by_parts then
      places = nil
    end
  end
  pass.awaits_backward = false
  return places
end

---@param grad jobrun.Tensor
---@param wants_input? boolean False saves the first layer's work on a gradient that nobody reads.
---@return jobrun.Tensor?
function Sequential:backward(grad, wants_input)
  -- A first layer of the job's own may have a use for a table.
  if type(wants_input) == "table" and self.layers[1] and uses.is_built_in(self.layers[1]) then
    Layer.refuse_options(wants_input)
    wants_input = true
  end
  local places = self:places_for_backward()
  ---@type jobrun.Tensor?
  local passed = grad
  for index = #self.layers, 1, -1 do
    assert(passed, "a layer's backward returned no gradient")
    local place = places and places[index] or uses.new_place()
    passed = uses.backward(place, self.layers[index], passed, index > 1 or wants_input)
  end
  return passed
end

---Named as in PyTorch: "0.weight" is the first layer's.
---@return jobrun.Parameter[]
function Sequential:named_parameters(...)
  Layer.refuse_prefix("named_parameters", ...)
  local all = {}
  for index, layer in ipairs(self.layers) do
    if layer.named_parameters then
      for _, parameter in ipairs(layer:named_parameters() or {}) do
        all[#all + 1] = parameters.prefixed((index - 1) .. ".", parameter)
      end
    end
  end
  return parameters.distinct(all)
end

---@param layers any
---@param wanted table
---@return boolean
local function contains(layers, wanted)
  if type(layers) ~= "table" then
    return false
  end
  for _, layer in ipairs(layers) do
    if layer == wanted or getmetatable(layer) == Sequential and contains(layer.layers, wanted) then
      return true
    end
  end
  return false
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
    -- A name for a layer that is in the list does no harm, nor does a note.
    local is_name = type(key) == "string" and contains(layers, value)
    if not is_name and (is_layer(value) or type(value) == "table" and is_layer(value[1])) then
      error(("nn.sequential: the item at '%s' would be left out; give a list without names or holes"):format(key), 2)
    end
  end
  return Layer.instance(Sequential, { layers = layers })
end
