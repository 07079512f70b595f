-- A rank writes to a pipe, so it can't ask whether that leads to a terminal. The supervisor asks first.
local system = require "jobrun.internal.c.system"

local terminal = {}

---Nil where jobrun's stdout is no terminal.
---@type integer?
terminal.width = nil

function terminal.remember()
  if os.getenv("TERM") ~= "dumb" then
    terminal.width = system.terminal_width()
  end
end

return terminal
