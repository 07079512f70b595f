---@meta jobrun.internal.c.control
-- src/rank/control.h explains the fields.

---@class jobrun.Peer
---@field domain integer
---@field address? string
---@field port? integer

---@class jobrun.ControlState
---@field first_failed? integer
---@field stop_signal? integer
---@field polls_for_stop boolean
---@field interrupted boolean
---@field overdue integer
---@field is_at_prompt boolean

---@class jobrun.Cell
---@field closing boolean
---@field ended boolean
---@field was_cut_short boolean
---@field reported_code? integer
---@field failed_at? number
---@field fault? "mismatch"|"deadlock"|"peer_exited"
---@field exited_peer? integer
---@field report? string
---@field closing_errors? string
---@field python? integer The pid of its Python, while that takes signals.
---@field python_stack_fd? integer From its Python's start on.
---@field lets_python_unwind? boolean It has heard an interrupt, and waits for Python's call.
---@field failed_with_python? boolean Its failure is Python's exit or death,
---@field python_signal? integer by this signal.
---@field mismatch_at? string The place of its call in the last mismatch, if it went ahead from there.
---@field stack? string This and the rest are given only in full.
---@field waiting_in? string
---@field waited? number
---@field awaited? integer[]
---@field last_call? string
---@field calls? integer
---@field step? integer

---An arena, and the control block in it.
---@class jobrun.Control
---@field descriptor fun(self): integer
---@field close fun(self, frees_pages?: boolean) With that, its memory goes even if another process still maps it.
---@field read fun(self): jobrun.ControlState
---@field rank fun(self, rank: integer, in_full?: boolean): jobrun.Cell
---@field awaited fun(self): table<integer, number> Seconds that each rank has been waited for.
---@field blame fun(self, rank: integer)
---@field mark_ended fun(self, rank: integer)
---@field mark_cut_short fun(self, rank: integer)
---@field is_orderly fun(self): boolean No rank has failed or was cut short.
---@field mark_failed fun(self)
---@field request_stop fun(self, signal: integer)
---@field interrupt fun(self)
---@field pause fun(self, is_paused: boolean) Meanwhile no wait times out.

---@class jobrun.ControlModule
---@field create fun(peers: jobrun.Peer[], size: integer, domain: integer, key?: string): jobrun.Control?, string?
---@field adopt fun(fd: integer): jobrun.Control?, string?
local control = {}

return control
