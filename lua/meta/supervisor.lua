---@meta jobrun.internal.c.supervisor

---@class jobrun.SupervisorEnd
---@field code integer
---@field signal? integer
---@field pid integer
---@field was_abandoned boolean It was blocked, and the user would not wait.
---@field dir string What it last gave to `note`.

---@class jobrun.ProcessEvent
---@field kind "signal"|"exit"|"news"|"traceback"|"slow_disk"|"ready"|"child"
---@field number integer A signal, a rank, a descriptor, or the pid of a child that is no rank.
---@field owner? integer The id of that rank's jobrun.LocalRanks.
---@field from_front? boolean
---@field sender? integer The pid that a signal came from; 0 if none shows.
---@field asks_to_stop? boolean
---@field code? integer Of an exit, as are the next two.
---@field signal? integer
---@field peak_kib? integer

---@class jobrun.Supervisor
---@field max_ranks integer
---@field max_world_size integer
---@field signals table<string, integer>
---@field split fun(): jobrun.SupervisorEnd?, string? Forks: nothing in the supervisor, its end in front.
---@field note fun(topic: "dir"|"sync_file"|"draft", text: string) Word for the front process; the last two are files to remove.
---@field heartbeat fun(paths?: string, seconds?: number): boolean?, string? Keeps touching those files, with a zero byte between two, until ranks are spawned, or a call without any.
---@field heartbeat_was_late fun(): boolean Or was started, since the last call.
---@field take_over fun() From here on a stop signal is handled, and doesn't end the supervisor.
---@field say fun(lines: string) To stderr, without blocking.
---@field show fun(stream: "stdout"|"stderr", writer: table, text: string) As a rank's output is shown.
---@field is_behind fun(): boolean The output's reader needs a pause to catch up.
---@field footer fun(lines?: string) Keeps them below all else on stderr, a terminal. Nil leaves the last ones where they are.
---@field drain fun(seconds: number): integer? Waits for the output's reader; the signal, if one came.
---@field signal_name fun(number: integer): string?
---@field children fun(parent?: integer): integer[] By default, this process's.
---@field kill_child fun(pid: integer) With the process group that it leads. The loop must not have turned since it was listed.
---@field adopt_orphans fun() Descendants whose parents have gone become this process's children.
---@field end_descendants fun() It waits for them, so it is for a process without an event loop.
---@field exit_on_stall fun(seconds?: number, message?: string) Until a call without arguments: if nothing is written for so long, shows that and the stack up to `xpcall`, and exits with 124.
---@field descriptor_limit fun(): integer Once it is raised as far as it goes.
---@field wait fun(seconds: number): jobrun.ProcessEvent[]
---@field watch fun(fd: integer, for_writing?: boolean): boolean?, string?
---@field unwatch fun(fd: integer)
local supervisor = {}

return supervisor
