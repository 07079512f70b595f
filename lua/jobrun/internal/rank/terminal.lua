-- A rank writes to a pipe, so it can't ask whether that leads to a terminal. The supervisor asks first.
local system = require "jobrun.internal.c.system"

local terminal = {}

---Nil where jobrun's stdout is no terminal.
---@type integer?
terminal.width = nil

function terminal.remember()
  terminal.width = os.getenv("TERM") ~= "dumb" and system.terminal_width() or nil
end

return terminal
