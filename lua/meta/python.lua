---@meta jobrun.internal.c.python

---@class jobrun.PythonExit
---@field code integer
---@field signal? integer
---@field signal_name? string
---@field peak_kib integer

---@class jobrun.NativePython
---@field INTERRUPT integer The signal that ends Python's call.
---@field STACK integer The signal that makes it write its stack.
---@field PROBE integer The same, for any Python with a probe.
---@field memory_file fun(content: string): integer?, string? A descriptor, for as long as this process lives.
---@field archive fun(): string The package jobrun, as a zip archive.
---@field open fun(): integer?, string? Makes the socket, and gives Python's end of it.
---@field spawn fun(...: string): boolean?, string?, integer?
---@field await_fork fun(): integer From now on a signal ends this process, as it would its program. Gives its lifeline.
---@field take_fork fun(pid: integer, is_rank: boolean) That process becomes this rank's Python, or the rank itself.
---@field announce fun(pid: integer, stack_descriptor: integer) Tells the agent that Python takes those two signals.
---@field send fun(bytes: string)
---@field receive fun(): string?, jobrun.PythonExit? Neither, after a signal or a short wait.
---@field signal fun(pid: integer, signal: integer)
---@field kill fun() With its descendants.
---@field report_end fun(text: string, code: integer, signal?: integer) As this rank's failure.
local python = {}

return python
