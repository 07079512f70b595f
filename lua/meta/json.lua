---@meta jobrun.internal.c.json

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

---Lines have one shape if they differ only in their numbers.
---@param lines string
---@return integer[] starts Of each shape's last line, in the order in which the shapes first came.
function jansson.last_of_each_shape(lines) end

return jansson
