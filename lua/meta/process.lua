---@meta jobrun.internal.c.process

---@class jobrun.ChildEnd
---@field code integer As a shell gives it.
---@field signal? integer

---Closing it kills a program that still runs.
---@class jobrun.Child
---@field read fun(self: jobrun.Child): string, string, jobrun.ChildEnd? After a short wait, what is new on its stdout and stderr.
---@field close fun(self: jobrun.Child)

---Its exit is the loop's event `child`.
---@class jobrun.PipedChild
---@field pid integer
---@field stdin integer This and the next two are descriptors, as in jobrun.Net.
---@field stdout integer
---@field stderr integer

---@class jobrun.Process
---@field start fun(words: string[]): jobrun.PipedChild?, string?
---@field fork fun(): jobrun.PipedChild?, string? Before any loop runs. In the child, `pid` is 0; it dies with this process.
---@field rename fun(name: string) For `ps` and `pkill`.
---@field spawn fun(words: string[]): jobrun.Child?, string?, integer?
---@field in_child fun(work: (fun(): string), seconds: number): boolean, string As pcall, in a fork.
---@field abort fun(pid: integer) Without a core dump.
---@field signal fun(pid: integer, number: integer)
---@field cpus fun(): integer[] Those that this process may run on.
---@field topology fun(): string?, string? Lines of what src/os/topology.h describes.
---@field bind fun(...: integer): boolean?, string?
---@field limit_cores fun(most: integer) What `system.cores` says from now on, and BLAS uses.
---@field user fun(): integer
---@field parent fun(): integer
local process = {}

return process
