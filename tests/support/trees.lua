-- Trees from YAML text and back to plain values, so that examples are short.
local yaml_reader = require "jobrun.internal.data.yaml_reader"

local trees = {}

function trees.read(yaml)
  return yaml_reader.read(yaml, { name = "example", layer = 1 }, error)
end

function trees.plain(node)
  if not (node.fields or node.items) then
    return node.value
  end
  local result = {}
  for key, child in pairs(node.fields or node.items) do
    result[key] = trees.plain(child)
  end
  return result
end

return trees
