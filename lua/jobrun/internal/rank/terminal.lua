-- The terminal that a rank's output is shown on.
local system = require "jobrun.internal.c.system"

---@class jobrun.Terminal
---@field width? integer As it is now. Nil where jobrun's stdout is no terminal.
local terminal = {}

---@type integer?
local first_width

---In the supervisor, since a rank gets a pipe when the system has run out of terminals.
function terminal.remember()
  if os.getenv("TERM") ~= "dumb" then
    first_width = system.terminal_width()
  end
end

---In a rank. No key reaches the terminal of its output, so a pager would wait there for ever.
function terminal.turn_off_pagers()
  if system.terminal_width() then
    for _, name in ipairs { "PAGER", "GIT_PAGER", "MANPAGER", "SYSTEMD_PAGER" } do
      system.setenv(name, "cat")
    end
  end
end

return setmetatable(terminal, {
  __index = function(_, key)
    if key == "width" and first_width then
      return system.terminal_width() or first_width
    end
  end,
})
