-- A process beside the ranks that is started as they are, and that the end of an attempt leaves alone.
local control = require "jobrun.internal.c.control"
local local_ranks = require "jobrun.internal.c.local_ranks"
local loop = require "jobrun.internal.loop"
local net = require "jobrun.internal.c.net"

local side_process = {}

---@class jobrun.SideProcess
---@field name string
---@field label? string Of its output, which is shown only with one.
---@field descriptor integer It passes to that process, and is closed here.
---@field enter fun(): integer In the new process; returns its exit status.
---@field on_exit? fun(exit: jobrun.ProcessEvent)

---Not in a task. If the job ends first, the process ends with it.
---@param wanted jobrun.SideProcess
---@param children table<integer, true> As in jobrun.AgentSetup.
---@return integer? pid
---@return string? problem
function side_process.start(wanted, children)
  local shared, reason = control.create({ { domain = 0 } }, 1, 0)
  if not shared then
    net.close(wanted.descriptor)
    return nil, reason
  end
  local is_shown = wanted.label ~= nil
  local output = { rank = 0, name = wanted.name, label = wanted.label, reads_stdin = false }
  output.shows_stdout, output.labels_stdout, output.shows_stderr = is_shown, true, is_shown
  net.pass_to_rank(wanted.descriptor, 0)
  local handle, problem = local_ranks.spawn(shared, { output }, nil, wanted.enter)
  net.close(wanted.descriptor)
  local id, pid = handle:id(), handle:pid(0)
  if problem then
    handle:close()
    shared:close()
    return nil, problem
  end
  children[pid] = true
  local exits
  exits = loop.subscribe("exit", function(event)
    if event.owner == id then
      children[pid] = nil
      exits:cancel()
      handle:close()
      shared:close()
      if wanted.on_exit then
        wanted.on_exit(event)
      end
    end
  end)
  return pid
end

return side_process
