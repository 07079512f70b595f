-- Asks a Python for its version and those of its packages.
local capture = require "jobrun.internal.platform.capture"
local system = require "jobrun.internal.c.system"

local python_facts = {}

local MOST_BYTES = 1024 * 1024

-- The names of the packages' folders say enough. No module of the job's can be imported by mistake, and no package is.
local SCRIPT = [=[
import sys
sys.path[:] = [folder for folder in sys.path if folder]
import os
lines = ["", "jobrun-facts", sys.executable, sys.version.split()[0]]
for folder in filter(os.path.isdir, sys.path):
    for name in sorted(os.listdir(folder)) if os.access(folder, os.R_OK) else []:
        stem, ending = os.path.splitext(name)
        if ending in (".dist-info", ".egg-info") and "-" in stem:
            lines.append(" ".join(stem.split("-")[:2]))
os.write(1, os.fsencode("\n".join(lines) + "\n\n"))
]=]

---@class jobrun.PythonFacts
---@field executable string
---@field version string
---@field packages table<string, string>

---In a process of its own, whose variables it changes.
---@param command string
---@param variables table<string, string|false>
---@return string description For `decode`.
function python_facts.describe(command, variables)
  for name, value in pairs(variables) do
    system.setenv(name, value or nil)
  end
  local printed, code = capture({ command, "-c", SCRIPT }, MOST_BYTES)
  return code == 0 and printed or ""
end

---@param description string
---@return jobrun.PythonFacts?
function python_facts.decode(description)
  local executable, version, listed = description:match("\njobrun%-facts\n([^\n]*)\n([^\n]*)(.-)\n\n")
  if not executable then
    return nil
  end
  local packages = {}
  for written, number in listed:gmatch("\n(%S+) (%S+)") do
    local name = written:lower():gsub("[_.]+", "-")
    -- The first on the path is the one that is imported.
    packages[name] = packages[name] or number
  end
  return { executable = executable, version = version, packages = packages }
end

return python_facts
