-- The supervisor's own lines on the terminal.
local supervisor = require "jobrun.internal.c.supervisor"
local system = require "jobrun.internal.c.system"

local log = {}

---What it has said last, a list of lines for each call.
---@type string[][]
log.recent = {}

local MOST_RECENT = 8
local COLOURS = { good = "32", warning = "33", bad = "1;31", plain = "2" }

---@param lines string[]
---@param tone? "good"|"warning"|"bad"
function log.say(lines, tone)
  local is_coloured = (os.getenv("NO_COLOR") or "") == "" and os.getenv("TERM") ~= "dumb" and system.terminal_width(2)
  local prefix = "jobrun: "
  if is_coloured then
    prefix = ("\27[%smjobrun:\27[0m "):format(COLOURS[tone or "plain"])
  end
  if lines[1] then
    table.insert(log.recent, lines)
  end
  if #log.recent > MOST_RECENT then
    table.remove(log.recent, 1)
  end
  for _, line in ipairs(lines) do
    supervisor.say(prefix .. line .. "\n")
  end
end

---@param format string
---@param ... any
function log.warn(format, ...)
  log.say({ "warning: " .. format:format(...) }, "warning")
end

return log
