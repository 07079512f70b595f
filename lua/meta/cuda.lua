---@meta jobrun.internal.c.cuda
-- A failure is `nil, message`.

---@class jobrun.Gpu
---@field name string
---@field architecture integer
---@field driver_version integer
---@field uuid string

---@class jobrun.Cuda
---@field search fun(library: string, paths: string) One a line.
---@field load fun(library: string): string?, string? Its path, and for NCCL its version.
---@field devices fun(): jobrun.Gpu[]?, string?
---@field start fun(index: integer): string?, string? The device's name.
---@field make_id fun(): string?, string?
---@field join fun(comm: jobrun.Comm, id: string): boolean?, string?
---@field compile fun(architecture: integer): string?, string?
local cuda = {}

return cuda
