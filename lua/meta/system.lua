---@meta jobrun.internal.c.system
-- A failure is `nil, reason, errno`.

---@class jobrun.System
---@field version string
---@field EACCES integer
---@field EEXIST integer
---@field ELOOP integer
---@field ENAMETOOLONG integer
---@field ENOENT integer
---@field ENOTDIR integer
---@field kind fun(path: string, link_itself?: boolean): ("file"|"folder"|"other")?, string?, integer?
---@field info fun(path: string): {modified: number, is_private: boolean}?, string?, integer?
---@field list fun(folder: string): string[]?, string?, integer?
---@field matches fun(pattern: string, name: string): boolean A shell's rule, for one name.
---@field to_utf8 fun(bytes: string, encoding: string): string?, (boolean|string) The text up to any bad byte, and whether that is all.
---@field make_folder fun(path: string): boolean?, string?, integer?
---@field create_exclusively fun(path: string): boolean?, string?, integer?
---@field write_new fun(path: string, content: string, is_private?: boolean): boolean?, string?, integer? And syncs it.
---@field append_locked fun(path: string, content: string): boolean?, string?, integer?
---@field is_writable fun(path: string): boolean
---@field lock fun(path: string, only_test?: boolean): (integer|boolean)?, string? A descriptor; false if it is held.
---@field sync fun(path: string): boolean?, string?, integer?
---@field read_link fun(path: string): string?, string?, integer?
---@field real_path fun(path: string): string?, string?, integer?
---@field home_of fun(user: string): string? Of this user, if the name is empty.
---@field setenv fun(name: string, value?: string): boolean?, string?, integer?
---@field host fun(): string
---@field pid fun(): integer
---@field clock fun(): number Monotonic seconds.
---@field time fun(): number Seconds since 1970.
---@field cores fun(): integer Those that this process may use.
---@field free_port fun(wanted?: integer): integer?, string?, integer?
---@field random fun(): integer 32 bits from the kernel.
---@field terminal_width fun(fd?: integer): integer? Nil if that, or stdout, is no terminal.
---@field divert_stdout fun(to_stderr: boolean)
---@field built_in_modules fun(): string[]
local system = {}

return system
