-- Random text for tokens and challenges.
local system = require "jobrun.internal.c.system"

local secret = {}

---@return string
function secret.draw()
  local words = {}
  for index = 1, 4 do
    words[index] = ("%08x"):format(system.random())
  end
  return table.concat(words)
end

return secret
