-- A state without its tensors' data, as JSON that gives back exactly the same Lua values. What JSON
-- can't say is an object whose key "$" names its kind.
local null = require("jobrun.internal.data.scalar").null
local plain = require "jobrun.internal.data.plain"
local tensor = require "jobrun.tensor"
local text = require "jobrun.internal.base.text"
local user_error = require "jobrun.internal.base.user_error"

local skeleton = {}

local DEEPEST = 60
local FLOATS = { inf = math.huge, ["-inf"] = -math.huge, nan = 0 / 0 }

---@param value table
---@return any[] keys In an order that every process agrees on.
---@return "list"|"map"|"pairs" kind
local function keys_of(value)
  local keys, is_list, is_map = {}, true, true
  for key in next, value do
    keys[#keys + 1] = key
    is_map = is_map and type(key) == "string" and key ~= "$" and utf8.len(key) ~= nil and not key:find("%z")
  end
  table.sort(keys, function(a, b)
    if type(a) ~= type(b) then
      return type(a) < type(b)
    end
    return (type(a) == "number" or type(a) == "string") and a < b
  end)
  for index, key in ipairs(keys) do
    is_list = is_list and key == index
  end
  if is_map then
    return keys, "map"
  elseif is_list then
    return keys, "list"
  end
  return keys, "pairs"
end

---@param value any
---@param name string Its dotted path.
---@param depth integer
---@param tensors table<string, jobrun.Tensor> Filled in.
---@return any
function skeleton.strip(value, name, depth, tensors)
  local kind = type(value)
  if tensor.is_tensor(value) then
    if tensors[name] or name == "__metadata__" or not utf8.len(name) or name:find("%z") then
      user_error.raise("%s can't name a tensor: it is taken, or is no text", text.quote(name))
    end
    tensors[name] = value
    return { ["$"] = "tensor", value = name }
  elseif kind == "string" and not utf8.len(value) then
    return { ["$"] = "bytes", value = value:gsub(".", function(byte)
      return ("%02x"):format(byte:byte())
    end) }
  elseif kind == "number" and (value ~= value or math.abs(value) == math.huge) then
    return { ["$"] = "float", value = value }
  elseif kind == "string" or kind == "number" or kind == "boolean" or value == null then
    return value
  elseif kind ~= "table" then
    user_error.raise("%s: a %s is neither a tensor nor plain data", text.excerpt(name), kind)
  elseif depth > DEEPEST then
    user_error.raise("%s: it contains itself, or is nested more than %d levels deep", text.excerpt(name), DEEPEST)
  end
  local result, keys, layout = {}, keys_of(value)
  for index, key in ipairs(keys) do
    if type(key) ~= "string" and type(key) ~= "number" and type(key) ~= "boolean" then
      user_error.raise("%s: a %s can't be a key", text.excerpt(name), type(key))
    end
    local item = skeleton.strip(value[key], (name ~= "" and name .. "." or "") .. tostring(key), depth + 1, tensors)
    if layout == "pairs" then
      result[index] = { skeleton.strip(key, name, depth, tensors), item }
    else
      result[key] = item
    end
  end
  if layout == "pairs" then
    return { ["$"] = layout, value = plain.list(result) }
  end
  return result
end

---@param digits string Two hexadecimal ones.
---@return string
local function byte_of(digits)
  return string.char(tonumber(digits, 16))
end

---@param parsed any As jobrun.native.json gives it.
---@param tensors table<string, any>
---@return any
function skeleton.dress(parsed, tensors)
  if type(parsed) ~= "table" then
    return parsed
  elseif parsed[1] == "null" then
    return null
  end
  local result = {}
  if parsed[1] == "map" then
    for index = 2, #parsed, 2 do
      result[parsed[index]] = skeleton.dress(parsed[index + 1], tensors)
    end
  else
    for index = 2, #parsed do
      result[index - 1] = skeleton.dress(parsed[index], tensors)
    end
  end
  local kind, value = result["$"], result.value
  if kind == "pairs" and type(value) == "table" then
    result = {}
    for _, pair in ipairs(value) do
      if type(pair) ~= "table" or pair[1] == nil or pair[1] ~= pair[1] then
        user_error.raise "it is damaged: a key is missing"
      end
      result[pair[1]] = pair[2]
    end
  elseif kind == "tensor" and tensors[value] then
    return tensors[value]
  elseif kind == "float" and FLOATS[value] then
    return FLOATS[value]
  elseif kind == "bytes" and type(value) == "string" then
    return (value:gsub("%x%x", byte_of))
  elseif kind ~= nil then
    user_error.raise "it is damaged: its outline names something that it lacks"
  end
  return result
end

return skeleton
