-- Finds where a layer of the job's own may keep things from `forward` to `backward`: in its fields, in the variables that
-- `forward` shares, and in the tables there.
local tensor = require "jobrun.tensor"

local memory = {}

local DEPTH = 3
local OWN_SOURCES = debug.getinfo(1, "S").source:match "^(.*)nn.memory"

---@alias jobrun.Holder table|function Its keys are fields, or the numbers of upvalues.

---@param holder jobrun.Holder
---@param key any
---@return any
function memory.get(holder, key)
  if type(holder) == "function" then
    return (select(2, debug.getupvalue(holder, key)))
  end
  return rawget(holder, key)
end

---@param holder jobrun.Holder
---@param key any
---@param value any
function memory.set(holder, key, value)
  if type(holder) == "function" then
    debug.setupvalue(holder, key, value)
  else
    rawset(holder, key, value)
  end
end

---@param value any
---@param method string
---@return table? owner The value, or the class of it, that has the method.
function memory.owner_of(value, method)
  local seen = {}
  -- Raw, since a table that is no layer may raise on a key that it lacks, or make one up.
  while type(value) == "table" and not seen[value] do
    if rawget(value, method) ~= nil then
      return value
    end
    seen[value] = true
    local metatable = getmetatable(value)
    value = type(metatable) == "table" and rawget(metatable, "__index")
  end
end

---@param value any
---@return boolean
function memory.is_layer(value)
  return memory.owner_of(value, "backward") ~= nil
end

---@param holder jobrun.Holder
---@return table values By key.
local function contents_of(holder)
  local values = {}
  if type(holder) == "function" then
    for index = 1, debug.getinfo(holder, "u").nups do
      values[index] = memory.get(holder, index)
    end
  else
    for key, value in next, holder do
      values[key] = value
    end
  end
  return values
end

---@param value any
---@return boolean
local function may_hold(value)
  if type(value) == "function" then
    local info = debug.getinfo(value, "S")
    return info.what == "Lua" and info.source:sub(1, #OWN_SOURCES) ~= OWN_SOURCES
  elseif type(value) ~= "table" or rawget(value, "_VERSION") then
    return false
  end
  for _, module in pairs(package.loaded) do
    if rawequal(module, value) then
      return false
    end
  end
  local is_parameter = tensor.is_tensor(rawget(value, "value")) and tensor.is_tensor(rawget(value, "grad"))
  return not is_parameter
end

---@param layer table
---@param forward function
---@return table<jobrun.Holder, table> contents Of each holder, as they are now.
---@return table[] layers Those that it refers to, whose memory is their own.
function memory.survey(layer, forward)
  local contents, layers, holders = {}, {}, { layer, forward }
  for _ = 1, DEPTH do
    local deeper = {}
    for _, holder in ipairs(holders) do
      contents[holder] = contents[holder] or contents_of(holder)
      for key, value in pairs(contents[holder]) do
        if memory.is_layer(value) then
          layers[#layers + 1] = value
        elseif key ~= "forward" and key ~= "backward" and not contents[value] and may_hold(value) then
          deeper[#deeper + 1] = value
        end
      end
    end
    holders = deeper
  end
  return contents, layers
end

---@param layer table
---@return table<jobrun.Holder, table> contents Of its fields alone.
function memory.fields(layer)
  return { [layer] = contents_of(layer) }
end

---@param a jobrun.Tensor
---@param b jobrun.Tensor Of the same shape and dtype.
---@return boolean
function memory.differ(a, b)
  -- The first test leaves the data on its device, but NaN fails it.
  return a:eq(b):sum() ~= a:numel() and a:tobytes() ~= b:tobytes()
end

return memory
