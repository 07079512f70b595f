-- Answers `jobrun status` about the run, for its own user on this machine.
local lazy = require "jobrun.internal.base.lazy"
local loop = require "jobrun.internal.loop"
local net = require "jobrun.internal.c.net"
local system = require "jobrun.internal.c.system"

local link = lazy "jobrun.internal.wire.link"
local process = lazy "jobrun.internal.c.process"

local status_server = {}

local SECONDS_TO_ASK = 10

---@param leader jobrun.Leader
---@param fd integer
local function serve(leader, fd)
  local user = net.ends(fd).peer_user
  if user ~= 0 and user ~= process.user() then
    return net.close(fd)
  end
  local connection = link.new(fd, "status_server")
  loop.after(SECONDS_TO_ASK, function()
    connection:close()
  end)
  function connection.on_message(question)
    leader:feed { kind = "inspect", ticket = connection, depth = question.stacks and "stacks" or "calls" }
  end
end

---@param leader jobrun.Leader
---@return {name: string?} closable The name is that of an abstract socket.
function status_server.open(leader)
  local name = ("@jobrun-status-%08x%08x"):format(system.random(), system.random())
  local listener = net.listen(name)
  if not listener then
    return setmetatable({}, { __close = function() end })
  end
  loop.watch(listener, function()
    local fd = net.accept(listener)
    if fd then
      serve(leader, fd)
    end
  end)
  local answers = leader:subscribe("inspected", function(order)
    order.ticket:send { kind = "ranks", ranks = order.ranks }
  end)
  return setmetatable({ name = name }, {
    __close = function()
      answers:cancel()
      loop.close(listener)
    end,
  })
end

return status_server
