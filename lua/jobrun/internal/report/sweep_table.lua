-- A sweep's runs as a table: their settings, their states and their last metrics.
local fitting = require "jobrun.internal.report.fitting"
local metrics = require "jobrun.internal.rundir.metrics"
local printable = require "jobrun.internal.report.printable"
local text = require "jobrun.internal.base.text"

local sweep_table = {}

local MOST_METRICS = 12
local LONGEST_CELL = 40
-- What a narrow terminal keeps, from first to last.
local NEED = { run = 1, state = 2, first_metrics = 3, settings = 4, metrics = 5 }
local FIRST_METRICS = 2

---@class jobrun.SweepRow
---@field entry jobrun.SweepEntry
---@field state string
---@field metrics {names: string[], values: table<string, jobrun.Node>}

---@param entry jobrun.SweepEntry
---@return string
function sweep_table.state_of(entry)
  local status = entry.progress or entry.status
  if not status then
    return "not started"
  elseif status.state == "failed" then
    return ("failed (%s)"):format(text.excerpt(tostring(status.exit_code)))
  end
  return text.excerpt(status.state)
end

---@param lists string[][]
---@param is_left_out table<string, true>
---@return string[] names Each once, in the order in which they first appear.
local function union(lists, is_left_out)
  local names = {}
  for _, list in ipairs(lists) do
    for _, name in ipairs(list) do
      if not is_left_out[name] then
        is_left_out[name] = true
        table.insert(names, name)
      end
    end
  end
  return names
end

---@param entry jobrun.SweepEntry
---@param key string
---@return string
local function setting_text(entry, key)
  for index, own in ipairs(entry.keys) do
    if own == key then
      return text.excerpt(entry.values[index], LONGEST_CELL)
    end
  end
  return "-"
end

---@param rows jobrun.SweepRow[]
---@return string[] keys The swept ones.
function sweep_table.keys(rows)
  local lists = {}
  for index, row in ipairs(rows) do
    lists[index] = row.entry.keys
  end
  return union(lists, {})
end

---@param rows jobrun.SweepRow[]
---@return string[]
local function metric_names_in(rows)
  local lists = {}
  for index, row in ipairs(rows) do
    lists[index] = row.metrics.names
  end
  local names = union(lists, { time = true })
  return table.move(names, 1, math.min(#names, MOST_METRICS), 1, {})
end

---@param rows jobrun.SweepRow[]
---@param width? integer Columns that don't fit into it are left out.
---@return string
function sweep_table.text(rows, width)
  local columns, is_taken = {}, { run = true, state = true }
  local function unique(title, prefix)
    while is_taken[title] do
      title = prefix .. title
    end
    is_taken[title] = true
    return title
  end
  local function add(title, need, text_of)
    local cells = { printable(title) }
    for index, row in ipairs(rows) do
      cells[index + 1] = printable(text_of(row))
    end
    table.insert(columns, { cells = cells, need = need })
  end

  local keys, names = sweep_table.keys(rows), metric_names_in(rows)
  add("run", NEED.run, function(row)
    return tostring(row.entry.number)
  end)
  for _, key in ipairs(keys) do
    add(unique(text.excerpt(key), "settings."), NEED.settings, function(row)
      return setting_text(row.entry, key)
    end)
  end
  add("state", NEED.state, function(row)
    return row.state
  end)
  for index, name in ipairs(names) do
    local need = index <= FIRST_METRICS and NEED.first_metrics or NEED.metrics
    add(unique(text.excerpt(name, LONGEST_CELL), "metrics."), need, function(row)
      return metrics.text(row.metrics.values[name])
    end)
  end
  return (fitting.lay_out(columns, width))
end

---@param entries jobrun.SweepEntry[]
---@return string counts As in "2 succeeded, 1 not started".
function sweep_table.counts(entries)
  local states, counts = {}, {}
  for _, entry in ipairs(entries) do
    local state = sweep_table.state_of(entry):gsub(" %(.*", "")
    if not counts[state] then
      table.insert(states, state)
    end
    counts[state] = (counts[state] or 0) + 1
  end
  for index, state in ipairs(states) do
    states[index] = ("%d %s"):format(counts[state], state)
  end
  return table.concat(states, ", ")
end

return sweep_table
