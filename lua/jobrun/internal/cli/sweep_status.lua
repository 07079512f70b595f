-- jobrun status, for a sweep's folder.
local json_writer = require "jobrun.internal.data.json_writer"
local metrics = require "jobrun.internal.rundir.metrics"
local plain = require "jobrun.internal.data.plain"
local sweep_folder = require "jobrun.internal.rundir.sweep_folder"
local sweep_summary = require "jobrun.internal.supervisor.sweep_summary"
local sweep_table = require "jobrun.internal.report.sweep_table"
local text = require "jobrun.internal.base.text"
local user_error = require "jobrun.internal.base.user_error"

---@param entry jobrun.SweepEntry
---@return table
local function as_data(entry)
  ---@type table
  local shown = entry.status or entry.progress or { state = sweep_table.state_of(entry), attempts = 0 }
  local names, values = metrics.last(entry.dir)
  shown.number, shown.dir, shown.settings = shown.number or entry.number, entry.dir, plain.ordered(entry.keys, {})
  for index, key in ipairs(entry.keys) do
    shown.settings[key] = entry.values[index]
  end
  shown.metrics = plain.from_node { keys = names, fields = values, source = { name = entry.dir, layer = 0 } }
  return shown
end

---@param folder string
---@return jobrun.Sweep?
local function read(folder)
  local sweep, problem = user_error.catch(sweep_folder.read, folder)
  if problem then
    -- Its file may be its owner's alone, where its runs' states are not.
    io.stderr:write("jobrun: warning: " .. problem .. "\n")
    sweep = sweep_folder.read(folder, {})
  end
  for _, entry in ipairs(sweep and sweep.entries or {}) do
    if not entry.status and user_error.catch(sweep_folder.has_begun, entry.dir) ~= false then
      entry.progress = { state = "unreadable" }
    end
  end
  return sweep
end

---@param folder string
---@param as_json? boolean
---@return string? report Nil if the folder holds no sweep.
return function(folder, as_json)
  local sweep = read(folder)
  if not sweep then
    return nil
  elseif not as_json then
    local head = ("a sweep of %s: %s\n"):format(text.count(#sweep.entries, "run"), sweep_table.counts(sweep.entries))
    return head .. sweep_summary(sweep)
  end
  local all = {}
  for index, entry in ipairs(sweep.entries) do
    all[index] = as_data(entry)
  end
  return json_writer.encode(all, "  ") .. "\n"
end
