-- A sweep's runs as a table: their settings, their states and their last metrics.
local metrics = require "jobrun.internal.rundir.metrics"
local text = require "jobrun.internal.base.text"

local sweep_table = {}

local MOST_METRICS = 12
local LONGEST_CELL = 40

---@class jobrun.SweepRow
---@field entry jobrun.SweepEntry
---@field state string
---@field names string[] Of its metrics.
---@field values table<string, jobrun.Node>

---@param status? {state: string, exit_code: integer?}
---@return string
function sweep_table.state_of(status)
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

---@param keys string[]
---@param names string[]
---@return string[] header No two columns have one name.
local function header_of(keys, names)
  local header, is_taken = { "run" }, { run = true, state = true }
  local function add(name, prefix)
    while is_taken[name] do
      name = prefix .. name
    end
    is_taken[name] = true
    table.insert(header, name)
  end
  for _, key in ipairs(keys) do
    add(text.excerpt(key), "opt.")
  end
  table.insert(header, "state")
  for _, name in ipairs(names) do
    add(text.excerpt(name, LONGEST_CELL), "metrics.")
  end
  return header
end

---@param row jobrun.SweepRow
---@param keys string[]
---@param names string[]
---@return string[]
local function cells_of(row, keys, names)
  local cells, settings = { tostring(row.entry.number) }, {}
  for index, key in ipairs(row.entry.keys) do
    settings[key] = row.entry.values[index]
  end
  for _, key in ipairs(keys) do
    table.insert(cells, text.excerpt(settings[key] or "-", LONGEST_CELL))
  end
  table.insert(cells, row.state)
  for _, name in ipairs(names) do
    table.insert(cells, metrics.text(row.values[name]))
  end
  return cells
end

---@param rows jobrun.SweepRow[]
---@return string
function sweep_table.text(rows)
  local key_lists, name_lists = {}, {}
  for index, row in ipairs(rows) do
    key_lists[index], name_lists[index] = row.entry.keys, row.names
  end
  local keys, names = union(key_lists, {}), union(name_lists, { time = true })
  names = table.move(names, 1, math.min(#names, MOST_METRICS), 1, {})
  local lines = { header_of(keys, names) }
  for _, row in ipairs(rows) do
    table.insert(lines, cells_of(row, keys, names))
  end
  return text.columns(lines)
end

---@param entries jobrun.SweepEntry[]
---@return string counts As in "2 succeeded, 1 not started".
function sweep_table.counts(entries)
  local states, counts = {}, {}
  for _, entry in ipairs(entries) do
    local state = sweep_table.state_of(entry.status):gsub(" %(.*", "")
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
