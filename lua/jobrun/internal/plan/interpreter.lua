-- Which Python a job's ranks use, and what can be found wrong with it before they start.
local fs = require "jobrun.internal.base.fs"
local text = require "jobrun.internal.base.text"

local interpreter = {}

---@param command string
---@param reason string
---@return string
function interpreter.cannot_run(command, reason)
  return ("cannot run %s: %s; set launch.python to a Python 3.9 or later"):format(text.quote(command), reason)
end

---@param command string
---@param launch table
---@return string? problem
function interpreter.check(command, launch)
  if command:find "/" then
    if fs.kind(command) ~= "file" then
      return interpreter.cannot_run(command, "there is no such file")
    end
    return nil
  end
  local path = (launch.env or {}).PATH or os.getenv "PATH" or "/bin:/usr/bin"
  -- Each rank has its own.
  if path:find("${", 1, true) then
    return nil
  end
  for folder in (path .. ":"):gmatch "([^:]*):" do
    if fs.kind(fs.join(folder == "" and "." or folder, command)) == "file" then
      return nil
    end
  end
  return interpreter.cannot_run(command, "it is not on the PATH")
end

---@param network jobrun.LoadedNetwork
---@return string? problem If its file can't possibly define the class that the default `run` needs.
function interpreter.check_network(network)
  local source = fs.read(network.python_file)
  if
    source and not (source:find "%f[%w_]Network%f[^%w_]" or source:find "import%s*%*" or source:find "__getattr__")
  then
    return ("%s has no `Network`; define a class Network(opt, rank) with a method train(), or give the job a `run` hook"):format(
      network.python_file
    )
  end
end

return interpreter
