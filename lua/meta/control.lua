---@meta jobrun.internal.c.control
-- src/rank/board.h explains the fields. A string that is returned is a failure.

---@class jobrun.Peer
---@field domain integer
---@field member integer Its supervisor.
---@field address? string
---@field port? integer

---@class jobrun.BoardState
---@field first_failed? integer
---@field stop_signal? integer
---@field polls_for_stop boolean
---@field interrupted boolean
---@field overdue integer

---@class jobrun.Cell
---@field closing boolean
---@field ended boolean
---@field was_cut_short boolean
---@field reported_code? integer
---@field failed_at? number
---@field report? string
---@field closing_errors? string
---@field stack? string This and the rest are given only in full.
---@field waiting_in? string
---@field waited? number
---@field awaited? integer[]
---@field last_call? string
---@field calls? integer
---@field step? integer

---@class jobrun.Board
---@field create fun(peers: jobrun.Peer[], size: integer, domain: integer, key?: string): string?
---@field adopt fun(fd: integer): string?
---@field descriptor fun(): integer
---@field destroy fun()
---@field read fun(): jobrun.BoardState
---@field rank fun(rank: integer, in_full?: boolean): jobrun.Cell
---@field awaited fun(): table<integer, number> Seconds that each rank has been waited for.
---@field blame fun(rank: integer)
---@field mark_ended fun(rank: integer)
---@field mark_cut_short fun(rank: integer)
---@field is_orderly fun(): boolean No rank has failed or was cut short.
---@field mark_failed fun()
---@field request_stop fun(signal: integer)
---@field interrupt fun()
local board = {}

return board
