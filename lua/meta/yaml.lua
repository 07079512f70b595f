---@meta jobrun.internal.c.yaml

local libyaml = {}

---Each event is its kind, line, anchor, tag, text, and whether that was plain. The kinds are document,
---scalar, alias, list, map, close and finish. "error" comes with the line, the problem, its context,
---the context's line, and perhaps a byte offset.
---@param text string
---@return fun(): string, integer, any, any, any, any
function libyaml.events(text) end

---@param text string
---@param most integer
---@param deepest integer
---@return boolean
function libyaml.has_more_nodes(text, most, deepest) end

return libyaml
