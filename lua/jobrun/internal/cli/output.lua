-- Writes a command's result to stdout.
local system = require "jobrun.internal.c.system"

---@param output string|fun(): string What a function prints on its way goes to stderr.
---@return integer status
return function(output)
  if type(output) == "function" then
    system.divert_stdout(true)
    output = output()
    system.divert_stdout(false)
  end
  local _, problem = io.stdout:write(output)
  problem = problem or select(2, io.stdout:flush())
  if problem then
    io.stderr:write("jobrun: cannot write the output: " .. problem .. "\n")
  end
  return problem and 1 or 0
end
