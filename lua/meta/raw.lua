---@meta jobrun.internal.c.raw
-- A failure is `nil, message`.

---@class jobrun.Raw
---@field open fun(path: string, never_map?: boolean): jobrun.Tensor?, string?, integer? A file's bytes; a large one is mapped. The errno is that of opening it.
---@field extract fun(bytes: jobrun.Tensor, offset: integer, length: integer, dtype: string, shape: integer[], strides: integer[], budget: integer): jobrun.Tensor?, any And the bytes that may still be copied.
---@field write fun(path: string, pieces: jobrun.Tensor[]): boolean?, string? A new file, synced.
---@field checksum fun(bytes: jobrun.Tensor): integer CRC-32.
---@field random_state fun(random: function, state?: string): string
local raw = {}

return raw
