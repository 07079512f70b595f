---@meta jobrun.native.json

local jansson = {}

---@param text string
---@param is_strict? boolean
---@return any parsed A scalar, { "list", item... }, { "map", key, value... } or { "null" }.
---@return string? problem
---@return integer? line
function jansson.parse(text, is_strict) end

---@param text string
---@return integer
function jansson.count_nodes(text) end

return jansson
