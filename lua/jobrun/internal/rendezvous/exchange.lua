-- Requests and answers on a socket to a launcher.
local loop = require "jobrun.internal.loop"
local net = require "jobrun.internal.c.net"
local user_error = require "jobrun.internal.base.user_error"

---@param fd integer
---@param who string
---@param seconds number
---@return fun(request: string, pattern: string): string ask In a task. Returns the pattern's capture.
return function(fd, who, seconds)
  local heard = ""
  return function(request, pattern)
    local problem
    local function move_bytes()
      local written, bytes
      written, problem = net.write(fd, request)
      if written then
        request, bytes, problem = request:sub(written + 1), net.read(fd)
        heard = heard .. (bytes or "")
      end
      loop.watch(fd, move_bytes, request ~= "")
    end
    loop.watch(fd, move_bytes, true)
    loop.wait_until(function()
      return problem or request == "" and heard:find(pattern)
    end, seconds)
    loop.unwatch(fd)
    local _, last, answer = heard:find(pattern)
    if not last or request ~= "" then
      local reason = problem or "launch.join_timeout has passed"
      user_error.raise("no address came through %s: %s; give --rendezvous", who, reason)
    end
    heard = heard:sub(last + 1)
    return answer
  end
end
