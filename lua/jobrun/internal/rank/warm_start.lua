-- `launch.preload` on a rank: asks the preloading Python for a fork. The other side is python/startup/jobrun_fork.py.
local fs = require "jobrun.internal.base.fs"
local native = require "jobrun.internal.c.python"
local net = require "jobrun.internal.c.net"
local system = require "jobrun.internal.c.system"

local warm_start = {}

local SECONDS_BETWEEN_LOOKS = 0.1

---How a Python is started, as far as its forks must have that in common.
---@class jobrun.PythonStart
---@field words string[] The interpreter, perhaps with -u.
---@field folders string[] Where it looks for modules first.

---@class jobrun.Preloader
---@field socket string
---@field key string

---@param start jobrun.PythonStart
---@return string key
function warm_start.key_of(start)
  return table.concat(start.words, "\0") .. "\0\0" .. table.concat(start.folders, "\0")
end

---@param command string[]
---@param python string The job's interpreter.
---@return jobrun.PythonStart? start Nil unless it is `python [-u] SCRIPT|-m MODULE|-c TEXT ...`.
function warm_start.of_command(command, python)
  local at = command[2] == "-u" and 3 or 2
  local words, first = table.move(command, 1, at - 1, 1, {}), command[at] or "-"
  if command[1] ~= python and not command[1]:match("[^/]*$"):find "^python[%d.]*t?$" then
    return nil
  elseif first == "-m" or first == "-c" then
    return command[at + 1] and { words = words, folders = { system.real_path "." } }
  elseif
    not first:find "^%-"
    and not first:find "%.py[cz]$"
    and not first:find "%.zip$"
    and fs.kind(first) == "file"
  then
    return { words = words, folders = { (fs.split(system.real_path(first) or first)) } }
  end
end

---@param role "rank"|"child"
---@param words string[]
---@return string
local function request_of(role, words)
  local strings = table.move(words, 1, #words, 3, { role, tostring(#words) })
  for name, value in pairs(system.environment()) do
    table.insert(strings, name .. "=" .. value)
  end
  return (">s4"):pack(table.concat(strings, "\0") .. "\0")
end

---@param fd integer
---@param request string
---@param on_wait fun()
---@return integer? pid
local function exchange(fd, request, on_wait)
  local sent, reply = 0, ""
  while not reply:find "\n" do
    on_wait()
    net.wait(fd, SECONDS_BETWEEN_LOOKS, sent < #request)
    local written, bytes = sent < #request and net.write(fd, request, sent), net.read(fd)
    if not bytes then
      return nil
    end
    sent, reply = sent + (written or 0), reply .. bytes
  end
  return math.tointeger(tonumber(reply))
end

---@param preloader jobrun.Preloader
---@param role "rank"|"child" The fork takes this process's place, or that of its Python.
---@param words string[]
---@param descriptor integer The one that it gets beside the standard three.
---@param on_wait fun() Called while the imports last. It may raise an error.
---@return boolean has_started Otherwise the preloading Python has said why not.
function warm_start.fork(preloader, role, words, descriptor, on_wait)
  local fd = net.connect(preloader.socket)
  if not fd then
    return false
  end
  local _ <close> = setmetatable({}, {
    __close = function()
      net.close(fd)
    end,
  })
  for _, passed in ipairs { 0, 1, 2, descriptor } do
    if not net.pass_descriptor(fd, passed) then
      return false
    end
  end
  local pid = exchange(fd, request_of(role, words), on_wait)
  if pid then
    native.take_fork(pid, role == "rank")
    net.write(fd, "!")
  end
  return pid ~= nil
end

---@param launched jobrun.RankLaunch
---@param command string[]
---@return boolean has_started A fork has taken the place of this process, which must exit with 0.
function warm_start.replace_rank(launched, command)
  local preloader, start = assert(launched.preloader), warm_start.of_command(command, launched.run.python)
  if not start or warm_start.key_of(start) ~= preloader.key then
    io.stderr:write "jobrun: this rank starts cold, since its command differs from the first one's here\n"
    return false
  end
  return warm_start.fork(preloader, "rank", command, native.await_fork(), function() end)
end

return warm_start
