-- Whether a description may hold a token: those come through the environment, or from a private file.
local fs = require "jobrun.internal.base.fs"
local keypath = require "jobrun.internal.data.keypath"
local system = require "jobrun.internal.c.system"
local tree = require "jobrun.internal.data.tree"

local secrets = {}

-- A variable's value that is shorter than this is too likely to be in a text by chance.
local SHORTEST_WHOLE, SHORTEST_PART = 8, 16

---@param node jobrun.Node
---@param texts string[]
local function collect_texts(node, texts)
  if type(node.value) == "string" and #node.value >= SHORTEST_WHOLE then
    table.insert(texts, node.value)
  end
  for _, child in pairs(node.items or node.fields or {}) do
    collect_texts(child, texts)
  end
end

---Lua's os.getenv leaves no other trace.
---@param description jobrun.Node
---@return boolean
local function has_a_variables_value(description)
  local texts = {}
  collect_texts(description, texts)
  if not texts[1] then
    return false
  end
  local joined = "\0" .. table.concat(texts, "\0") .. "\0"
  for value in (fs.read("/proc/self/environ") or ""):gmatch("=(%Z*)") do
    local may_be_part = #value >= SHORTEST_PART and not value:find("^/")
    if #value >= SHORTEST_WHOLE and joined:find(may_be_part and value or "\0" .. value .. "\0", 1, true) then
      return true
    end
  end
  return false
end

---@param description jobrun.Node Resolved.
---@param inputs table<string, jobrun.Node>
---@return boolean
function secrets.are_in(description, inputs)
  local variables, exported = keypath.get(description, "launch.env"), keypath.get(description, "launch.slurm.export")
  if variables and variables.keys and variables.keys[1] or exported and tostring(exported.value):find("=") then
    return true
  end
  for name, value in pairs(inputs) do
    if name:find("^env:") and not tree.is_absent(value) then
      return true
    elseif name:find("^load:") and (system.info(value.source.name) or {}).is_private then
      return true
    end
  end
  return has_a_variables_value(description)
end

return secrets
