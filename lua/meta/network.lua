---@meta jobrun.internal.c.network
-- A failure is `nil, message`.

---@class jobrun.NativeNetwork
---@field options fun(path: string): string?, string? As YAML.
---@field train fun(path: string, ctx: jobrun.Context, values: table<string, any>, args: string[], calls: table<string, function>): boolean?, string?
local network = {}

return network
