---@meta jobrun.internal.c.supervisor

---@class jobrun.SupervisorEnd
---@field code integer
---@field signal? integer
---@field pid integer
---@field dir string What it last gave to `note`.

---@class jobrun.Member
---@field rank integer
---@field label? string
---@field reads_stdin boolean
---@field shows_stdout boolean
---@field labels_stdout? boolean
---@field shows_stderr boolean
---@field pid? integer Set by `spawn`.

---@class jobrun.Event
---@field kind "signal"|"exit"|"news"|"traceback"|"ready"
---@field number integer A signal, a rank or a descriptor.
---@field from_front? boolean
---@field asks_to_stop? boolean
---@field code? integer Of an exit, as are the next two.
---@field signal? integer
---@field peak_kib? integer

---@class jobrun.Supervisor
---@field max_ranks integer
---@field max_world_size integer
---@field signals table<string, integer>
---@field split fun(): jobrun.SupervisorEnd?, string? Forks: nothing in the supervisor, its end in front.
---@field note fun(topic: "dir"|"litter"|"draft", text: string) Word for the front process; the last two are files to remove.
---@field heartbeat fun(path?: string, seconds?: number): boolean?, string? Keeps touching that file, until `spawn` or a call without a path.
---@field heartbeat_was_late fun(): boolean Or was started, since the last call.
---@field take_over fun() From here on a stop signal is handled, and doesn't end the supervisor.
---@field say fun(lines: string) To stderr, without blocking.
---@field drain fun(seconds: number): integer? Waits for the output's reader; the signal, if one came.
---@field signal_name fun(number: integer): string?
---@field spawn fun(members: jobrun.Member[], log_dir?: string, enter: (fun(rank: integer): integer)): string?
---@field signal fun(rank: integer, number: integer, with_descendants?: boolean)
---@field ask_stack fun(rank: integer, is_stopped: boolean)
---@field hide_stderr fun(rank: integer)
---@field last_words fun(rank: integer): string The end of its stderr.
---@field silence fun(): number Seconds since any rank wrote.
---@field close fun(): boolean, table<integer, string> Whether all descendants ended, and the logs' errors.
---@field wait fun(seconds: number): jobrun.Event[]
---@field watch fun(fd: integer, for_writing?: boolean): boolean?, string?
---@field unwatch fun(fd: integer)
local supervisor = {}

return supervisor
