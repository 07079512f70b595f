-- The manual page, from the text of --help.
local commands = require "jobrun.internal.cli.commands"
local help = require "jobrun.internal.cli.help"
local system = require "jobrun.internal.c.system"

local ENDING = [[
.SH EXIT STATUS
0 for success; 2 for a bad command line or description; 124 for a time\-out;
128+N when signal N stopped the job; otherwise that of the rank that failed first.
.SH ENVIRONMENT
.TP
.B JOBRUN_TOKEN
The secret that the nodes of one job share.
.TP
.B NO_COLOR
Turns colour off.
.SH SEE ALSO
The full manual is in share/doc/jobrun, under the same prefix as the program.
]]

---@param words string
---@return string
local function escaped(words)
  return (
    words:gsub("[\\`'-]", { ["\\"] = "\\e", ["`"] = "\\(ga", ["'"] = "\\(aq", ["-"] = "\\-" }):gsub("^%.", "\\&.")
  )
end

---@return string
return function()
  local lines = {
    ('.TH JOBRUN 1 "" "jobrun %s"\n.ad l\n.nh'):format(system.version),
    ".SH NAME\njobrun \\- run a training job on many ranks\n.SH COMMANDS",
  }
  for _, command in ipairs(commands) do
    lines[#lines + 1] = (".TP\n.B %s\n%s\n.IP\nExample:\n.I %s"):format(
      escaped(command.usage),
      escaped(command.about),
      escaped(command.example)
    )
  end
  for _, section in ipairs { { "FLAGS", help.launch_flags() }, { "FURTHER FLAGS OF EXEC", help.exec_flags() } } do
    lines[#lines + 1] = ".SH " .. section[1]
    for _, flag in ipairs(section[2]) do
      lines[#lines + 1] = (".TP\n.B %s\n%s"):format(escaped(flag.usage), escaped(flag.about))
    end
  end
  return table.concat(lines, "\n") .. "\n" .. ENDING
end
