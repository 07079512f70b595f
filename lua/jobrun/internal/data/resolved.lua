-- What is read from a run's resolved description in a way that depends on its dialect.
local keypath = require "jobrun.internal.data.keypath"
local lazy = require "jobrun.internal.base.lazy"
local plain = require "jobrun.internal.data.plain"
local tree = require "jobrun.internal.data.tree"

local json_writer = lazy "jobrun.internal.data.json_writer"

local resolved = {}

---@param root jobrun.Node
---@return integer
function resolved.master_seed(root)
  if tree.is_absent(root.fields.seed) then
    return root.fields.launch.fields.fallback_seed.value
  end
  return root.fields.seed.value
end

---A Hydra program gets an infinity as a number.
---@param node jobrun.Node A description, or a sweep's list of them.
---@return string
function resolved.json(node)
  local dialect = keypath.get(node.items and node.items[1] or node, "launch.dialect")
  if dialect and dialect.value == "hydra" then
    return json_writer.encode_for_python(plain.from_node(node), "  ") .. "\n"
  end
  return json_writer.encode(plain.from_node(node), "  ") .. "\n"
end

return resolved
