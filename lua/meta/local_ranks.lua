---@meta jobrun.internal.c.local_ranks

---@class jobrun.RankOutput
---@field rank integer
---@field name? string Of its process.
---@field label? string
---@field reads_stdin boolean
---@field shows_stdout boolean
---@field labels_stdout? boolean
---@field shows_stderr boolean

---@class jobrun.LocalRanks
---@field id fun(self): integer The `owner` of their events.
---@field pid fun(self, rank: integer): integer
---@field signal fun(self, rank: integer, number: integer, with_descendants?: boolean)
---@field ask_stack fun(self, rank: integer, is_stopped: boolean)
---@field hide_stderr fun(self, rank: integer)
---@field stderr_tail fun(self, rank: integer): string
---@field silence fun(self): number Seconds since any of them wrote.
---@field disk_wait fun(self): number, boolean How long the logs have waited for the disk, and whether that holds up output.
---@field touch_log fun(self) So that `disk_wait` shows a stall even if nothing is written.
---@field disown fun(self) They are signalled no more, and their exits are not reported.
---@field end_output fun(self) Takes what is left, and has the logs closed; "news" tells when they are.
---@field logs_are_closed fun(self): boolean
---@field log_errors fun(self): table<integer, string> By rank.
---@field close fun(self)

local local_ranks = {}

---Forks each rank. It must not be called in a coroutine.
---@param control jobrun.Control It must stay open until `end_output`.
---@param ranks jobrun.RankOutput[] Numbered without gaps.
---@param log_dir? string
---@param enter fun(rank: integer): integer Runs in each new process, and gives its exit status.
---@return jobrun.LocalRanks
---@return string? problem Then some may be running.
function local_ranks.spawn(control, ranks, log_dir, enter) end

return local_ranks
