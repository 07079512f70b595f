-- Recognises a shell among a program's processes, and whether its script traps a signal.
local fs = require "jobrun.internal.base.fs"
local process_facts = require "jobrun.internal.agent.process_facts"
local supervisor = require "jobrun.internal.c.supervisor"

local shells = {}

local NAMES = { sh = true, bash = true, dash = true, ash = true, busybox = true, zsh = true, tcsh = true, fish = true }
NAMES.ksh, NAMES.ksh93, NAMES.mksh = true, true, true
local LONGEST_SCRIPT = 256 * 1024

---@param pid integer
---@return boolean
function shells.is_shell(pid)
  return NAMES[process_facts.program(pid)] == true
end

---@param pid integer
---@param child integer
---@return boolean is_job As after `set -m`. The shell would take its stopping for its end.
function shells.has_as_job(pid, child)
  local group, session = process_facts.group(child)
  return group ~= process_facts.group(pid) and session ~= child
end

---@param pid integer Of bash, which keeps its script open as descriptor 255.
---@return string
local function script_of(pid)
  local path = ("/proc/%d/fd/255"):format(pid)
  local script = fs.kind(path) == "file" and fs.read(path, LONGEST_SCRIPT)
  return script or table.concat(process_facts.command(pid), "\n")
end

---@param pid integer
---@param signal integer
---@return boolean
function shells.traps(pid, signal)
  if process_facts.disposition(pid, signal) ~= "caught" then
    return false
  elseif process_facts.disposition(pid, supervisor.signals.SYS) ~= "caught" then
    return true
  end
  -- With a trap on EXIT, bash catches every deadly signal, only to run that and die. So the script must tell.
  local script = script_of(pid):gsub("\n%s*#[^\n]*", ""):upper():gsub("%f[%w]SIG", "")
  local by_name, by_number = "%s" .. supervisor.signal_name(signal) .. "%f[%W]", "TRAP [^\n]* " .. signal .. "%f[%W]"
  return script:find(by_name) ~= nil or script:find(by_number) ~= nil
end

return shells
