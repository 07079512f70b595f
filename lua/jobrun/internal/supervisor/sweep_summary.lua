-- The table of a whole sweep, with the metrics that its runs have left on the disk.
local metrics = require "jobrun.internal.rundir.metrics"
local sweep_table = require "jobrun.internal.report.sweep_table"

---@param sweep jobrun.Sweep
---@return string table
---@return jobrun.SweepRow[] rows
return function(sweep)
  local rows = {}
  for index, entry in ipairs(sweep.entries) do
    local names, values = metrics.last(entry.dir)
    local last = { names = names, values = values }
    rows[index] = { entry = entry, state = sweep_table.state_of(entry), metrics = last }
  end
  return sweep_table.text(rows), rows
end
