---@meta jobrun.native.supervisor

---@class jobrun.SupervisorEnd
---@field code integer
---@field signal? integer
---@field note string What it last gave to `note`.

---@class jobrun.Group
---@field size integer
---@field log_dir? string Without one there are no logs and no labels.
---@field show_every_rank? boolean
---@field runs_programs? boolean
---@field stdin_rank integer
---@field stop_signal string
---@field grace number
---@field stall_timeout number 0 for none.

---@class jobrun.RankOutcome
---@field rank integer
---@field pid integer
---@field code integer
---@field signal? integer
---@field peak_kib integer
---@field was_killed boolean By the supervisor.
---@field log_error? string
---@field reported_code? integer
---@field report? string

---@class jobrun.Outcome
---@field ranks jobrun.RankOutcome[]
---@field first_failed? integer
---@field stop_signal? integer 9 if the front process was killed.
---@field stalled boolean
---@field grace_ran_out boolean
---@field left_processes boolean

---@class jobrun.Supervisor
---@field max_ranks integer
---@field split fun(): jobrun.SupervisorEnd?, string? Forks: nothing in the supervisor, its end in front.
---@field note fun(text: string) Leaves word for the front process.
---@field take_over fun() From here on a stop signal is handled, and doesn't end the supervisor.
---@field await_stop fun(seconds: number): integer? The signal, if one came.
---@field say fun(lines: string) To stderr, without blocking.
---@field drain fun(seconds: number): integer? Waits for the output's reader; the signal, if one came.
---@field signal_name fun(number: integer): string?
---@field run fun(group: jobrun.Group, enter: (fun(rank: integer): integer)): jobrun.Outcome?, string?
local supervisor = {}

return supervisor
