-- Whether a description holds what its owner's environment gave it. Tokens come that way.
local fs = require "jobrun.base.fs"
local tree = require "jobrun.data.tree"

local secrets = {}

local SHORTEST = 8

---@param node jobrun.Node
---@param is_value table<string, boolean>
---@return boolean
local function has_a_variables_value(node, is_value)
  local value = node.value
  if type(value) == "string" then
    return #value >= SHORTEST and is_value[value] == true
  end
  for _, child in pairs(node.items or node.fields or {}) do
    if has_a_variables_value(child, is_value) then
      return true
    end
  end
  return false
end

---@param description jobrun.Node Resolved.
---@param inputs table<string, jobrun.Node>
---@return boolean
function secrets.are_in(description, inputs)
  local variables = description.fields.launch.fields.env
  if variables and variables.keys and variables.keys[1] then
    return true
  end
  for name, value in pairs(inputs) do
    if name:find("^env:") and not tree.is_absent(value) then
      return true
    end
  end
  -- Lua's os.getenv leaves no other trace.
  local is_value = {}
  for value in (fs.read("/proc/self/environ") or ""):gmatch("=(%Z*)") do
    is_value[value] = true
  end
  return has_a_variables_value(description, is_value)
end

return secrets
