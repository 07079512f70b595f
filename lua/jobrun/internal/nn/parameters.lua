-- Lists of parameters, in which a tensor that several layers share comes once.
local parameters = {}

---The same parameter under another name. Freezing it, or replacing its gradient, reaches every layer that has it.
---@param name string
---@param aliases string[]
---@param sources jobrun.Parameter[]
---@param maker string|false
---@return jobrun.Parameter
local function standing_for(name, aliases, sources, maker)
  return setmetatable({ name = name, aliases = aliases, maker = maker }, {
    __index = function(_, key)
      -- It trains if any of its uses does.
      if key == "requires_grad" and sources[1].requires_grad == false and sources[2] then
        return sources[2].requires_grad
      end
      return sources[1][key]
    end,
    __newindex = function(_, key, value)
      for _, source in ipairs(sources) do
        source[key] = value
      end
    end,
  })
end

---@param parameter jobrun.Parameter
---@return string[] names Its own first.
function parameters.names(parameter)
  return { parameter.name, table.unpack(parameter.aliases or {}) }
end

---@param parameter jobrun.Parameter
---@return string|false name In the layer that made it; false if that layer is not among its users here.
function parameters.maker(parameter)
  if parameter.maker == nil then
    return parameter.name or ""
  end
  return parameter.maker
end

---@param parameter jobrun.Parameter Another layer's.
---@return jobrun.Parameter
function parameters.borrowed(parameter)
  return standing_for(parameter.name, {}, { parameter }, false)
end

---@param prefix string
---@param parameter jobrun.Parameter
---@return jobrun.Parameter
function parameters.prefixed(prefix, parameter)
  local aliases = {}
  for index, alias in ipairs(parameter.aliases or {}) do
    aliases[index] = prefix .. alias
  end
  local maker = parameters.maker(parameter)
  return standing_for(prefix .. parameter.name, aliases, { parameter }, maker and prefix .. maker)
end

---@param first jobrun.Parameter
---@param later jobrun.Parameter With the same value.
---@return jobrun.Parameter
local function joined(first, later)
  -- Layers that were tied by their values alone must add to one gradient.
  if later.grad ~= first.grad then
    later.grad = first.grad:add_(later.grad)
  end
  local aliases = table.move(first.aliases or {}, 1, #(first.aliases or {}), 1, {})
  for _, name in ipairs(parameters.names(later)) do
    aliases[#aliases + 1] = name
  end
  return standing_for(first.name, aliases, { first, later }, parameters.maker(first) or parameters.maker(later))
end

---As in PyTorch, a shared parameter keeps its first name and place.
---@param list jobrun.Parameter[]
---@return jobrun.Parameter[]
function parameters.distinct(list)
  local distinct, places = {}, {}
  for _, parameter in ipairs(list) do
    local place = places[parameter.value]
    if place then
      distinct[place] = joined(distinct[place], parameter)
    else
      distinct[#distinct + 1] = parameter
      places[parameter.value] = #distinct
    end
  end
  return distinct
end

return parameters
