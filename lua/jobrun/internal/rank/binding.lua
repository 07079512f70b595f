-- `launch.bind = "cores"`. The ranks share out all the CPUs that the job was given, so two jobs on
-- one machine crowd no core more than they would unbound.
local own_cpus = require "jobrun.internal.platform.cpus"
local process = require "jobrun.internal.c.process"

---@param index integer Among this supervisor's ranks, from 0.
---@param ranks integer
return function(index, ranks)
  local cpus = own_cpus.in_order()
  ---@type string?
  local reason = "they can't be listed"
  local first = #cpus * index // ranks + 1
  if #cpus > 0 then
    reason = select(2, process.bind(table.unpack(cpus, first, math.max(first, #cpus * (index + 1) // ranks))))
  end
  if reason then
    io.stderr:write("warning: this rank is not bound to its cores: ", reason, "\n")
  end
end
