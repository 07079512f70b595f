-- The columns of a comparison's settings and metrics, each under a title that no other has.
local ranking = require "jobrun.internal.rundir.ranking"

---@class jobrun.Column
---@field group "settings"|"metrics"
---@field name string
---@field title string
---@field values table<jobrun.ComparedRun, jobrun.Node>

---@param comparison jobrun.Comparison
---@return jobrun.Column[] columns The settings; the metric that ranks; the other metrics.
local function untitled(comparison)
  local columns, goal = {}, comparison.goal
  for index, setting in ipairs(comparison.settings) do
    columns[index] = { group = "settings", name = setting.key, values = setting.values }
  end
  for _, name in ipairs(ranking.metric_names(comparison.runs)) do
    local column = { group = "metrics", name = name, values = {} }
    for _, run in ipairs(comparison.runs) do
      column.values[run] = run.metrics.values[name]
    end
    if goal and name == goal.metric then
      table.insert(columns, #comparison.settings + 1, column)
    else
      table.insert(columns, column)
    end
  end
  return columns
end

---@param comparison jobrun.Comparison
---@param other_titles string[] Of the columns that stand beside these.
---@return jobrun.Column[]
return function(comparison, other_titles)
  local columns, uses = untitled(comparison), {}
  for _, title in ipairs(other_titles) do
    uses[title] = 1
  end
  for _, column in ipairs(columns) do
    uses[column.name] = (uses[column.name] or 0) + 1
  end
  for _, column in ipairs(columns) do
    column.title = column.name
    if uses[column.name] > 1 then
      repeat
        column.title = column.group .. "." .. column.title
      until not uses[column.title]
      uses[column.title] = 1
    end
  end
  return columns
end
