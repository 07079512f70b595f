-- Signs in a sweep's last metrics that its runs did not try what they were given.
local sweep_table = require "jobrun.internal.report.sweep_table"
local text = require "jobrun.internal.base.text"
local yaml_writer = require "jobrun.internal.data.yaml_writer"

---@param row jobrun.SweepRow
---@return string? outcome Nil without a fraction, since steps and counts often agree.
local function outcome_of(row)
  local parts, has_fraction = {}, false
  for _, name in ipairs(row.metrics.names) do
    local node = row.metrics.values[name]
    if name ~= "time" then
      parts[#parts + 1] = name .. "=" .. yaml_writer.inline(node)
      has_fraction = has_fraction or math.type(node.value) == "float" and node.value % 1 > 0
    end
  end
  return has_fraction and table.concat(parts, "\0") or nil
end

---@param rows jobrun.SweepRow[]
---@param key string
---@return boolean
local function has_no_effect(rows, key)
  local first_with, was_varied = {}, false
  for _, row in ipairs(rows) do
    local others, value = {}, nil
    for index, own in ipairs(row.entry.keys) do
      if own == key then
        value = row.entry.values[index]
      else
        others[#others + 1] = own .. "=" .. row.entry.values[index]
      end
    end
    local rest, outcome = table.concat(others, "\0"), outcome_of(row)
    local first = first_with[rest] or { value = value, outcome = outcome }
    if not outcome or outcome ~= first.outcome then
      return false
    end
    first_with[rest], was_varied = first, was_varied or value ~= first.value
  end
  return was_varied
end

---@param rows jobrun.SweepRow[]
---@return string[] warnings
return function(rows)
  local measured, silent, warnings = {}, {}, {}
  for _, row in ipairs(rows) do
    if row.state == "succeeded" and #row.metrics.names > 0 then
      table.insert(measured, row)
    elseif row.state == "succeeded" then
      table.insert(silent, row.entry.number)
    end
  end
  if #measured > 0 and #silent > 0 then
    warnings[1] = (
      "%s (%s) succeeded without metrics, unlike the others. Runs share the working directory, "
      .. "so one may load another's checkpoint: keep those under ${run:dir}"
    ):format(text.count(#silent, "run"), text.series(silent))
  end
  for _, key in ipairs(sweep_table.keys(measured)) do
    if has_no_effect(measured, key) then
      table.insert(
        warnings,
        ("runs that differ only in %s end with the same metrics; does the job read it?"):format(text.quote(key))
      )
    end
  end
  return warnings
end
