---@meta jobrun.internal.c.rank

---@class jobrun.NativeRank
---@field show_mark string Starts a line of stdout that is shown from any rank.
---@field start fun(collective_timeout: number, stop_signal: integer) Begins to take signals.
---@field call_interruptibly fun(work: function, handler: function): boolean, any As xpcall; once per rank.
---@field call_uninterrupted fun(work: function, ...: any): ...
---@field interruption fun(): string?, boolean? Why the hook must be left, and whether for a failure. Asking earns the rank its grace.
---@field was_interrupted fun(): boolean
---@field report_failure fun(text: string, code?: integer): integer Returns the exit status.
---@field log_late_error fun(text: string) Unless it only passes on the interrupt.
---@field report_closing_error fun(text: string): integer The same, but without blame if other ranks let this one down.
---@field should_stop fun(comm: jobrun.Comm): boolean
---@field note_stack fun() Puts the running Lua stack in the control block.
---@field set_step fun(step: integer)
---@field sleep fun(seconds: number)
---@field exec fun(words: string[], path: string): string, integer Returns only on failure: the reason and its errno.
---@field forbids_exec fun(path: string): boolean Its file system is mounted with noexec.
---@field may_exec fun(path: string): boolean
---@field ENOEXEC integer
local native = {}

return native
