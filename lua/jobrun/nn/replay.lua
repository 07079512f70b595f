-- A layer keeps only what its last forward pass left. So where one is used twice, each use keeps copies of
-- its own, and runs forward again before its backward pass.
local Layer = require "jobrun.nn.layer"
local raw = require "jobrun.native.raw"
local tensor = require "jobrun.tensor"

local replay = {}

---@class jobrun.Replay: jobrun.Layer
---@field private layer jobrun.Layer
---@field private place integer In its container.
---@field private input any
---@field private output any
---@field private random string The state of `math.random` before its forward pass.
local Replay = Layer.subclass()

---@private
---@param name string
---@param value any
---@return any
function Replay:copy(name, value)
  if tensor.is_tensor(value) then
    return self:buffer(name, value:shape(), value):copy_(value)
  end
  return value
end

---@param input jobrun.Tensor
---@return jobrun.Tensor
function Replay:forward(input)
  self.input, self.random = self:copy("input", input), raw.random_state(math.random)
  self.output = self:copy("output", self.layer:forward(input))
  self.saved = self.output
  -- Another copy, since the next layer may work in place.
  return self:copy("passed on", self.output)
end

---@param a any
---@param b any
---@return boolean
local function differ(a, b)
  if not tensor.is_tensor(a) or not tensor.is_tensor(b) then
    return false
  end
  -- The first test leaves the data on its device, but NaN fails it.
  return a:eq(b):sum() ~= a:numel() and a:tobytes() ~= b:tobytes()
end

---@param grad jobrun.Tensor
---@param wants_input? boolean
---@return jobrun.Tensor?
function Replay:backward(grad, wants_input)
  self:from_forward()
  local random = raw.random_state(math.random)
  raw.random_state(math.random, self.random)
  local again = self.layer:forward(self:copy("replayed", self.input))
  raw.random_state(math.random, random)
  if differ(again, self.output) then
    error(
      ("nn.sequential: item %d shares a layer with another, so it runs forward again for its backward pass; "):format(
        self.place
      ) .. "it gave another result that time, so give each use a layer of its own",
      0
    )
  end
  return self:copy("grad", self.layer:backward(grad, wants_input))
end

---@param value any
---@return boolean
local function is_layer(value)
  local seen = {}
  -- Raw, since a table that is no layer may raise on a key that it lacks, or make one up.
  while type(value) == "table" and rawget(value, "backward") == nil do
    if seen[value] then
      return false
    end
    seen[value] = true
    local metatable = getmetatable(value)
    value = type(metatable) == "table" and rawget(metatable, "__index")
  end
  return type(value) == "table"
end

---Adds a layer to `found`, with those in its fields and in the tables there.
---@param layer table
---@param found table<table, boolean>
local function gather(layer, found)
  if found[layer] then
    return
  end
  found[layer] = true
  for _, field in next, layer do
    if is_layer(field) then
      gather(field, found)
    elseif type(field) == "table" then
      for _, item in next, field do
        if is_layer(item) then
          gather(item, found)
        end
      end
    end
  end
end

---@param container jobrun.Layer
---@param layers jobrun.Layer[] Its own.
---@return jobrun.Layer[] steps The same, but wrapped where two have a layer in common, at any depth.
function replay.where_shared(container, layers)
  local first_places, is_shared = {}, {}
  for place, layer in ipairs(layers) do
    -- A layer may point back at its container, which leads to all the others.
    local found = { [container] = true }
    gather(layer, found)
    found[container] = nil
    for inner in pairs(found) do
      if first_places[inner] then
        is_shared[first_places[inner]], is_shared[place] = true, true
      else
        first_places[inner] = place
      end
    end
  end
  local steps = {}
  for place, layer in ipairs(layers) do
    steps[place] = is_shared[place] and Layer.instance(Replay, { layer = layer, place = place }) or layer
  end
  return steps
end

return replay
