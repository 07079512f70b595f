---@meta jobrun.internal.c.process

---@class jobrun.Process
---@field in_child fun(work: (fun(): string), seconds: number): boolean, string As pcall, in a fork.
---@field abort fun(pid: integer) Without a core dump.
---@field cpus fun(): integer[] Those that this process may run on.
---@field bind fun(...: integer): boolean?, string?
---@field user fun(): integer
---@field parent fun(): integer
local process = {}

return process
