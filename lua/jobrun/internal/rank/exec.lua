-- Replaces this process with a program. It does what execvp does, but knows which file failed, and gives no binary to sh.
local fs = require "jobrun.internal.base.fs"
local lazy = require "jobrun.internal.base.lazy"
local native = require "jobrun.internal.c.rank"
local system = require "jobrun.internal.c.system"

local exec_failure = lazy "jobrun.internal.rank.exec_failure"

-- As shells report it.
local NOT_RUNNABLE, NOT_FOUND = 126, 127

---@param name string
---@return string[] paths Of a search, only those that exist.
local function candidates(name)
  if name:find("/", 1, true) then
    return { name }
  end
  local paths = {}
  for folder in ((os.getenv("PATH") or "/bin:/usr/bin") .. ":"):gmatch("([^:]*):") do
    local path = (folder == "" and "." or folder) .. "/" .. name
    paths[#paths + 1] = fs.kind(path) and path or nil
  end
  return paths
end

---With `#!/usr/bin/env python3` and CRLF, the start succeeds, and env then fails in words that hide the cause.
---@param path string
---@return boolean
local function misleads_env(path)
  local file <close> = fs.kind(path) == "file" and io.open(path, "rb")
  return file and (file:read(256) or ""):find("^#! ?%S*/env +[%w_.]+\r\n") ~= nil or false
end

---@param command string[]
---@param path string
---@return string reason
---@return integer code
local function try(command, path)
  if misleads_env(path) then
    return "", system.ENOENT
  end
  local reason, code = native.exec(command, path)
  if code == native.ENOEXEC and exec_failure.is_shell_script(path) then
    return native.exec({ "/bin/sh", path, table.unpack(command, 2) }, "/bin/sh")
  end
  return reason, code
end

---Returns only on failure.
---@param command string[]
---@return string cause
---@return integer status
return function(command)
  local name, cause, status = command[1], nil, NOT_FOUND
  local is_searched = not name:find("/", 1, true)
  for _, path in ipairs(candidates(name)) do
    local reason, code = try(command, path)
    if not cause and (not is_searched or name ~= "") then
      cause = exec_failure.explain(path, reason, code)
      if is_searched then
        cause = ("%s: %s"):format(path, cause)
      end
      status = code == system.ENOENT and NOT_FOUND or NOT_RUNNABLE
    end
    if code ~= system.EACCES and not fs.means_absent(code) then
      break
    end
  end
  return cause or exec_failure.explain_absence(name), status
end
