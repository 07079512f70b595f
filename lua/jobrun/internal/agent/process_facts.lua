-- What /proc says of a process. One that has gone has no facts.
local fs = require "jobrun.internal.base.fs"

local process_facts = {}

---@param pid integer
---@param name string
---@return string
local function read(pid, name)
  return fs.read(("/proc/%d/%s"):format(pid, name)) or ""
end

---@param pid integer
---@return integer? group
function process_facts.group(pid)
  return math.tointeger(tonumber(read(pid, "stat"):match("^.*%) %S %d+ (%d+)")))
end

---@param pid integer
---@return string[] words
function process_facts.command(pid)
  local words = {}
  for word in read(pid, "cmdline"):gmatch("([^\0]*)\0") do
    table.insert(words, word)
  end
  return words
end

---@param pid integer
---@param name string
---@return string? value As it was when its program started.
function process_facts.variable(pid, name)
  return ("\0" .. read(pid, "environ")):match("\0" .. name .. "=([^\0]*)")
end

return process_facts
