-- A layer remembers only its last forward pass. So when it runs in another place, what that pass overwrites is kept for
-- its other uses, and lent back for their backward passes. A layer that runs in one place only pays for none of this.
local memory = require "jobrun.internal.nn.memory"
local tensor = require "jobrun.tensor"
local warning = require "jobrun.internal.base.warning"

local uses = {}

local WEAK_KEYS = { __mode = "k" }

---An item of a container, as reached from one outermost model.
---@class jobrun.LayerPlace
---@field uses table<table, jobrun.Use> By layer: the item, and those that it calls.
---@field outer? jobrun.LayerPlace

---A layer's last forward pass in one place.
---@class jobrun.Use
---@field buffers table For a built-in layer.
---@field kept? table<jobrun.Holder, table<any, {value: any}>> What has been overwritten since.
---@field output? jobrun.Tensor Of a layer of the job's own.
---@field is_spoilt? boolean That tensor has been overwritten.

---Where the job's own calls run.
---@type jobrun.LayerPlace
local OUTSIDE = { uses = setmetatable({}, WEAK_KEYS) }
local running = OUTSIDE

local Place = {
  __close = function(place)
    running = place.outer
  end,
}

---@type table<table, table<jobrun.LayerPlace, jobrun.Use>>
local uses_of = setmetatable({}, WEAK_KEYS)
local last_places, is_watched, is_built_in = setmetatable({}, WEAK_KEYS), setmetatable({}, WEAK_KEYS), {}

---@param layer table
---@return jobrun.Use use In the running place.
---@return boolean has_others
local function begin(layer)
  local use = running.uses[layer]
  if not use then
    use = { buffers = {} }
    uses_of[layer] = uses_of[layer] or setmetatable({}, WEAK_KEYS)
    running.uses[layer], uses_of[layer][running] = use, use
  end
  use.kept, use.output, use.is_spoilt, last_places[layer] = nil, nil, nil, running
  for place in pairs(uses_of[layer]) do
    if place ~= running and place ~= OUTSIDE then
      return use, true
    end
  end
  return use, false
end

---Keeps a value that is being replaced, for the layer's uses in other places.
---@param layer table
---@param holder jobrun.Holder
---@param key any
---@param value any
local function keep(layer, holder, key, value)
  for place, use in pairs(uses_of[layer]) do
    if place ~= running and place ~= OUTSIDE then
      use.kept = use.kept or {}
      use.kept[holder] = use.kept[holder] or {}
      use.kept[holder][key] = use.kept[holder][key] or { value = value }
    end
  end
end

---@param layer table
---@param before table<jobrun.Holder, table>
---@param copies table<jobrun.Tensor, jobrun.Tensor> From before, of tensors that may have changed in place.
local function keep_changes(layer, before, copies)
  for holder, values in pairs(before) do
    for key, value in pairs(values) do
      if copies[value] and memory.differ(value, copies[value]) then
        keep(layer, holder, key, copies[value])
      elseif not rawequal(value, memory.get(holder, key)) then
        keep(layer, holder, key, value)
      end
    end
  end
  -- Only its own new fields: a list that grows is a stack or a queue, which the layer sees to itself.
  for key in next, layer do
    if before[layer][key] == nil and not math.type(key) then
      keep(layer, layer, key, nil)
    end
  end
end

---Gives a class of jobrun's layers separate buffers in each place. Call it once `forward` is defined.
---@param class table
function uses.track(class)
  local forward = class.forward
  function class.forward(layer, input)
    local use, has_others = begin(layer)
    if not has_others then
      layer.buffers = use.buffers
      return forward(layer, input)
    end
    local before = memory.fields(layer)
    layer.buffers = use.buffers
    local output = forward(layer, input)
    keep_changes(layer, before, {})
    return output
  end
  is_built_in[class.forward] = true
end

---@param layer table
---@return boolean
function uses.is_built_in(layer)
  return is_built_in[layer.forward] == true
end

---Runs a layer of the job's own that has other uses.
---@param layer table
---@param forward function
---@param input any
---@return table results Packed.
local function run_again(layer, forward, input, ...)
  local before, copies, outputs = memory.survey(layer, forward), {}, {}
  for place, use in pairs(uses_of[layer]) do
    if place ~= OUTSIDE and use.output then
      outputs[use.output] = use.output:clone()
    end
  end
  for holder, values in pairs(before) do
    for key, value in pairs(values) do
      if outputs[value] then
        -- The next layer may still need that output, so this pass gets another buffer.
        copies[value] = copies[value] or value:clone()
        memory.set(holder, key, copies[value])
      elseif tensor.is_tensor(value) then
        copies[value] = copies[value] or value:clone()
      end
    end
  end
  for output in pairs(outputs) do
    copies[output] = nil
  end
  local results = table.pack(forward(layer, input, ...))
  keep_changes(layer, before, copies)
  for _, use in pairs(uses_of[layer]) do
    if outputs[use.output] and memory.differ(use.output, outputs[use.output]) then
      use.is_spoilt = true
    end
  end
  return results
end

---The function inside each wrapper.
---@type table<function, function>
local wrapped = setmetatable({}, WEAK_KEYS)

---@param forward function
---@return function wrapper
local function watching(forward)
  local function wrapper(layer, ...)
    if not is_watched[layer] then
      return forward(layer, ...)
    end
    local use, has_others = begin(layer)
    local results
    if has_others then
      results = run_again(layer, forward, ...)
    else
      results = table.pack(forward(layer, ...))
    end
    -- An input that is passed on is no buffer of this layer's.
    if tensor.is_tensor(results[1]) and not rawequal(results[1], (...)) then
      use.output = results[1]
    end
    return table.unpack(results, 1, results.n)
  end
  wrapped[wrapper] = forward
  return wrapper
end

---Wraps the `forward` of a layer of the job's own, and of those that it refers to, so that each run is seen.
---@param layer table
function uses.watch(layer)
  if is_watched[layer] or uses.is_built_in(layer) or type(layer.forward) ~= "function" then
    return
  end
  is_watched[layer] = true
  -- In its class, if it has one, since a layer that holds only data may be saved as it is.
  local owner = memory.owner_of(layer, "forward") or layer
  if not wrapped[layer.forward] then
    rawset(owner, "forward", watching(layer.forward))
  end
  for _, other in ipairs((select(2, memory.survey(layer, wrapped[layer.forward])))) do
    uses.watch(other)
  end
end

---@return jobrun.LayerPlace
function uses.new_place()
  return setmetatable({ uses = setmetatable({}, WEAK_KEYS) }, Place)
end

---@param place jobrun.LayerPlace
---@return jobrun.LayerPlace place To be closed.
local function enter(place)
  place.outer, running = running, place
  return place
end

---@param place jobrun.LayerPlace
---@param layer jobrun.Layer
---@param input any
---@return any
function uses.forward(place, layer, input)
  uses.watch(layer)
  local _ <close> = enter(place)
  return layer:forward(input)
end

---@param layer table
---@param use jobrun.Use
---@param loans table[] Gets one for each value.
local function lend(layer, use, loans)
  if use.is_spoilt then
    warning.once(
      "nn.sequential: a layer that is used twice has overwritten its earlier output, "
        .. "so the next layer's gradient may be wrong; return a new tensor from its forward"
    )
  end
  for holder, values in pairs(use.kept or {}) do
    for key, kept in pairs(values) do
      local latest = memory.get(holder, key)
      keep(layer, holder, key, latest)
      memory.set(holder, key, kept.value)
      loans[#loans + 1] = { holder = holder, key = key, lent = kept.value, latest = latest }
    end
  end
end

---@param place jobrun.LayerPlace
---@param layer jobrun.Layer
---@param grad any
---@param wants_input any
---@return any
function uses.backward(place, layer, grad, wants_input)
  local _ <close> = enter(place)
  local loans
  for used, use in pairs(place.uses) do
    if use.kept or use.is_spoilt then
      loans = loans or {}
      lend(used, use, loans)
    end
  end
  local passed = layer:backward(grad, wants_input)
  if not loans then
    return passed
  end
  for index = #loans, 1, -1 do
    local loan = loans[index]
    -- What `backward` has written itself stays.
    if rawequal(memory.get(loan.holder, loan.key), loan.lent) then
      memory.set(loan.holder, loan.key, loan.latest)
    end
  end
  return passed
end

---@return boolean is_outside No container is running.
function uses.is_outside()
  return running == OUTSIDE
end

---@param layer table
---@return table? buffers Those of the job's own last call, if there was one.
function uses.direct_buffers(layer)
  return OUTSIDE.uses[layer] and OUTSIDE.uses[layer].buffers
end

---@param layers table[]
---@return boolean are_direct The job itself was the last to run each.
function uses.were_run_directly(layers)
  for _, layer in ipairs(layers) do
    if last_places[layer] ~= OUTSIDE then
      return false
    end
  end
  return #layers > 0
end

return uses
