-- Lets a Python import jobrun: the package's zip archive goes from the binary to a file in memory.
local native = require "jobrun.internal.c.python"
local system = require "jobrun.internal.c.system"

local python_package = {}

---A file that other processes can open for as long as this one lives.
---@param content string
---@return string? path
---@return integer|string descriptor Or the reason for a failure.
function python_package.share(content)
  local descriptor, reason = native.memory_file(content)
  if not descriptor then
    return nil, reason or ""
  end
  return ("/proc/%s/fd/%d"):format(system.read_link "/proc/self" or system.pid(), descriptor), descriptor
end

---@type string?
local path

---Makes that file, unless this process or the one that forked it has done so.
---@return string? path
---@return (integer|string)? reason
function python_package.path()
  local reason
  if not path then
    path, reason = python_package.share(native.archive())
  end
  return path, reason
end

---@param archive_path string
---@param has_probe boolean Its sitecustomize must come before any other.
---@return string value For PYTHONPATH.
function python_package.added_to_search_path(archive_path, has_probe)
  local entries = {}
  if has_probe then
    table.insert(entries, archive_path .. "/startup")
  end
  if (os.getenv "PYTHONPATH" or "") ~= "" then
    table.insert(entries, os.getenv "PYTHONPATH")
  end
  table.insert(entries, archive_path)
  return table.concat(entries, ":")
end

return python_package
