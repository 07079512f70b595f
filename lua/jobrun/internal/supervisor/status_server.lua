-- Answers `jobrun status` about the run, for its own user on this machine.
local events = require "jobrun.internal.loop"
local lazy = require "jobrun.internal.base.lazy"
local net = require "jobrun.internal.c.net"
local system = require "jobrun.internal.c.system"

local coordinator = lazy "jobrun.internal.supervisor.coordinator"
local link_module = lazy "jobrun.internal.wire.link"
local process = lazy "jobrun.internal.c.process"

local inquiries = {}

local SECONDS_TO_ASK = 10

---@param fd integer
local function answer(fd)
  local user = net.ends(fd).peer_user
  local link = link_module.new(fd, "status")
  if user ~= 0 and user ~= process.user() then
    return link:close()
  end
  events.after(SECONDS_TO_ASK, function()
    link:close()
  end)
  function link.on_message(question)
    local current = coordinator.current
    if not current or not current.work.log_dir then
      return link:send { kind = "ranks", ranks = {} }
    end
    current:survey(question.stacks and "stacks" or "state", function(survey)
      link:send { kind = "ranks", ranks = survey.ranks }
    end)
  end
end

---@return {name: string?} closable The name is that of an abstract socket.
function inquiries.open()
  local name = ("@jobrun-status-%08x%08x"):format(system.random(), system.random())
  local listener = net.listen(name)
  if listener then
    events.watch(listener, function()
      local fd = net.accept(listener)
      if fd then
        answer(fd)
      end
    end)
  end
  return setmetatable({ name = listener and name }, {
    __close = function()
      return listener and events.close(listener)
    end,
  })
end

return inquiries
