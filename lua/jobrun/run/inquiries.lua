-- Answers `jobrun status` about the run, for its own user on this machine.
local events = require "jobrun.run.events"
local net = require "jobrun.native.net"
local system = require "jobrun.native.system"

local inquiries = {}

local SECONDS_TO_ASK = 10

---@param fd integer
local function answer(fd)
  local user = net.ends(fd).peer_user
  local link = require("jobrun.cluster.link").new(fd, "status")
  if user ~= 0 and user ~= require("jobrun.native.process").user() then
    return link:close()
  end
  events.after(SECONDS_TO_ASK, function()
    link:close()
  end)
  function link.on_message(question)
    local current = require("jobrun.run.conductor").current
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
