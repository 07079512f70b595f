-- Whether this process may open as many files as the job needs.
local supervisor = require "jobrun.internal.c.supervisor"
local system = require "jobrun.internal.c.system"
local text = require "jobrun.internal.base.text"

local descriptors = {}

-- Two pipes and a log.
local FOR_A_RANK = 3
-- The loop's, the console's, locks, the arena, listeners, and a file or two at a time.
local FOR_ITSELF = 14
-- Its locks, its arena and listeners, and the process of its job hooks.
local FOR_A_FURTHER_RUN = 10

---@param ranks integer This supervisor's.
---@param sockets integer To other supervisors, and for its ranks.
---@param runs? integer How many have those ranks, side by side.
---@return string? problem
function descriptors.check(ranks, sockets, runs)
  local limit = supervisor.descriptor_limit()
  local needed = #(system.list("/proc/self/fd") or {}) + FOR_ITSELF + FOR_A_RANK * ranks + sockets
  needed = needed + FOR_A_FURTHER_RUN * ((runs or 1) - 1)
  if needed > limit then
    local what = text.count(ranks, "rank")
    if sockets > 0 then
      what = ("%s and %s"):format(what, text.count(sockets, "connection"))
    end
    local problem = "for %s, jobrun on %s needs %d open files, and the hard limit is %d; raise `ulimit -n`"
    return problem:format(what, system.host(), needed, limit)
  end
end

return descriptors
