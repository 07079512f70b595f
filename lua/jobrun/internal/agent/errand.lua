-- Works out a text in a process of its own, which is supervised as a rank is. Nothing here waits for it.
local loop = require "jobrun.internal.loop"
local net = require "jobrun.internal.c.net"
local side_process = require "jobrun.internal.agent.side_process"
local supervisor = require "jobrun.internal.c.supervisor"

local errand = {}

---In the new process.
---@param fd integer
---@param work fun(): string
---@return integer status
local function answer(fd, work)
  supervisor.adopt_orphans()
  local is_sound, result = pcall(work)
  supervisor.end_descendants()
  local message, sent = is_sound and ("s4"):pack(result) or "", 0
  while sent < #message do
    net.wait(fd, 1, true)
    local written = net.write(fd, message, sent)
    if not written then
      return 1
    end
    sent = sent + written
  end
  return 0
end

---@param fd integer It is closed at its end.
---@param on_done fun(result: string)
local function collect(fd, on_done)
  local pieces = {}
  loop.watch(fd, function()
    local piece = net.read(fd)
    if piece then
      return table.insert(pieces, piece)
    end
    loop.close(fd)
    local is_whole, result = pcall(string.unpack, "s4", table.concat(pieces))
    on_done(is_whole and result or "")
  end)
end

---Not in a task. If the job ends first, the process ends with it.
---@param name string Of the process.
---@param work fun(): string
---@param children table<integer, true> As in jobrun.AgentSetup.
---@param on_done fun(result: string) Empty, if anything went wrong.
function errand.start(name, work, children, on_done)
  local ends = net.pair()
  if not ends then
    return on_done ""
  end
  local function enter()
    return answer(ends[2], work)
  end
  side_process.start({ name = name, descriptor = ends[2], enter = enter }, children)
  collect(ends[1], on_done)
end

return errand
