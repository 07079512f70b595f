-- What /proc says of a process. One that has gone has no facts.
local fs = require "jobrun.internal.base.fs"
local system = require "jobrun.internal.c.system"

local process_facts = {}

---@param pid integer
---@param name string
---@return string
local function read(pid, name)
  return fs.read(("/proc/%d/%s"):format(pid, name)) or ""
end

---@param pid integer
---@return integer? group
---@return integer? session
function process_facts.group(pid)
  local group, session = read(pid, "stat"):match("^.*%) %S %d+ (%d+) (%d+)")
  return math.tointeger(tonumber(group)), math.tointeger(tonumber(session))
end

---@param pid integer
---@return string? state A letter, as `ps` shows it. Nil once it has ended.
---@return string? started With its pid, this tells it from every other process.
function process_facts.state(pid)
  local fields = {}
  for field in (read(pid, "stat"):match("^.*%) (.*)") or ""):gmatch("%S+") do
    table.insert(fields, field)
  end
  local state, threads, started = fields[1], fields[18], fields[20]
  if state == "X" or state == "Z" and threads == "1" then
    return nil
  end
  return state, started
end

---@param pid integer
---@return integer? parent
function process_facts.parent(pid)
  return math.tointeger(tonumber(read(pid, "stat"):match("^.*%) %S (%d+)")))
end

---@param pid integer
---@param signal integer Not a real-time one.
---@return "default"|"ignored"|"caught"
function process_facts.disposition(pid, signal)
  local status = read(pid, "status")
  local function is_in(set)
    return tonumber(status:match("\n" .. set .. ":%s*(%x+)") or "0", 16) >> (signal - 1) & 1 == 1
  end
  if is_in "SigCgt" then
    return "caught"
  end
  return is_in "SigIgn" and "ignored" or "default"
end

---@param pid integer
---@return string name Of its executable file; empty if that doesn't show.
function process_facts.program(pid)
  local path = system.read_link(("/proc/%d/exe"):format(pid)) or ""
  return path:gsub(" %(deleted%)$", ""):match("[^/]*$")
end

---@param pid integer
---@param fd integer
---@return string? pipe Its name, which is the same at both ends.
function process_facts.pipe(pid, fd)
  return (system.read_link(("/proc/%d/fd/%d"):format(pid, fd)) or ""):match("^pipe:.*")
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
