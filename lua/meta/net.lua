---@meta jobrun.internal.c.net
-- No call but `wait` blocks. A failure is `nil, reason, errno`.

---@class jobrun.Ends
---@field address? string
---@field port? integer
---@field peer_address? string
---@field peer_port? integer
---@field peer_pid? integer On a Unix socket, as is the next.
---@field peer_user? integer

---@class jobrun.Net
---@field EAGAIN integer
---@field EADDRINUSE integer
---@field listen fun(address: string, port?: integer): integer?, string?, integer? "" is any address; "@name" a Unix socket.
---@field connect fun(address: string, port?: integer): integer?, string?, integer?
---@field accept fun(listener: integer): integer?, string?, integer?
---@field pair fun(): integer[]?, string? Two Unix sockets, connected.
---@field take_stream fun(standard: 0|1): integer?, string? Stdin or stdout, which is then /dev/null.
---@field wait fun(fd: integer, seconds: number, for_writing?: boolean): boolean For a process without an event loop. It may return early.
---@field exit_of fun(pid: integer): integer? It can be read once the process has ended.
---@field close fun(fd: integer)
---@field pass_to_rank fun(fd: integer, rank: integer) That rank inherits it, at the next spawn.
---@field keep_at_exec fun(fd: integer)
---@field read fun(fd: integer): string?, string? Empty if nothing has come.
---@field write fun(fd: integer, bytes: string, skipped?: integer): integer?, string?
---@field keep_alive fun(fd: integer, beat: string, seconds: number): boolean?, string? A thread sends that between messages, until `close`.
---@field ends fun(fd: integer): jobrun.Ends
---@field pass_descriptor fun(socket: integer, fd: integer): boolean?, string?
---@field take_descriptor fun(socket: integer): integer?, string?, integer?
---@field resolve fun(host: string): string[]?, string?
---@field interfaces fun(): {name: string, address: string}[]
---@field sign fun(key: string, text: string): string
---@field verify fun(key: string, text: string, signature: string): boolean
---@field start_pmix fun(word?: string): {fd: integer, pid: integer}?, string? The client of src/rendezvous/pmix.h.
local net = {}

return net
