-- Undoes the ways in which trainers wrap and flatten the state_dict() of a PyTorch optimizer.
local text = require "jobrun.internal.base.text"

local pytorch_layout = {}

---@param value any
---@return boolean
local function is_plain(value)
  return type(value) == "table" and type(value.param_groups) == "table"
end

---torchtitan's has keys such as "state.0.weight.exp_avg" and "param_groups.0.weight.lr".
---@param flat table
---@return table? saved With a group for each parameter.
local function unflattened(flat)
  local parts = { state = {}, param_groups = {} }
  for key, value in pairs(flat) do
    local part, name, field = tostring(key):match "^([%a_]+)%.(.+)%.([^.]+)$"
    if parts[part] then
      parts[part][name] = parts[part][name] or {}
      parts[part][name][field] = value
    end
  end
  local groups = {}
  for index, name in ipairs(text.sorted_keys(parts.param_groups)) do
    groups[index] = parts.param_groups[name]
    groups[index].params = { name }
  end
  return groups[1] and { state = parts.state, param_groups = groups, needs_names = true }
end

---@param holder table
---@return table[] optimizers Those of its values that are one.
function pytorch_layout.among(holder)
  local found = {}
  for _, value in pairs(holder) do
    if is_plain(value) then
      found[#found + 1] = value
    end
  end
  return found
end

---@param saved table
---@return table saved With `param_groups` if it is PyTorch's, and with `state` alone if it is jobrun's.
function pytorch_layout.plain(saved)
  if is_plain(saved) or type(saved.state) == "table" then
    return saved
  end
  local inner = pytorch_layout.among(saved)
  if #inner > 1 then
    error("it has several optimizers, and jobrun can't tell which is the model's", 0)
  end
  local found = inner[1] or unflattened(saved)
  if not found then
    error("the optimizer there has a layout that jobrun doesn't know, with neither `state` nor `param_groups`", 0)
  end
  return found
end

return pytorch_layout
