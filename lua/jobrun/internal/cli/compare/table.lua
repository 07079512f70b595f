-- A comparison as a table. On a terminal it has a curve for each run, and fits the width.
local columns_of = require "jobrun.internal.cli.compare.columns"
local curve = require "jobrun.internal.report.curve"
local fitting = require "jobrun.internal.report.fitting"
local metrics = require "jobrun.internal.rundir.metrics"
local printable = require "jobrun.internal.report.printable"
local scalar = require "jobrun.internal.data.scalar"
local system = require "jobrun.internal.c.system"
local text = require "jobrun.internal.base.text"
local tree = require "jobrun.internal.data.tree"
local yaml_writer = require "jobrun.internal.data.yaml_writer"

local CURVE_POINTS = 8
local LONGEST_CELL = 300
local LONGEST_SECONDS = 1e12
local WORD_LISTS = { command = true, ["--"] = true }
-- What a narrow terminal keeps, from first to last.
local NEED = { run = 1, goal = 2, state = 3, curve = 4, settings = 5, time = 6, metrics = 7, words = 8 }

---@param node? jobrun.Node
---@return string
local function setting_text(node)
  if not node then
    return "-"
  elseif type(node.value) == "number" then
    return scalar.format_number(node.value)
  end
  local value = node.value
  -- Text that could be taken for something else is quoted.
  if type(value) == "string" and value ~= "-" and scalar.parse(value) == value and text.trim(value) == value then
    return value
  end
  return yaml_writer.inline(node)
end

---A random search gives long numbers. They are rounded as metrics are, unless two would then look the same.
---@param column jobrun.Column
---@return fun(node?: jobrun.Node): string
local function rounding(column)
  local exact = {}
  for _, node in pairs(column.values) do
    if math.type(node.value) == "float" and node.value == node.value then
      local rounded = metrics.text(node)
      if (exact[rounded] or node.value) ~= node.value then
        return setting_text
      end
      exact[rounded] = node.value
    end
  end
  return function(node)
    if node and math.type(node.value) == "float" then
      return metrics.text(node)
    end
    return setting_text(node)
  end
end

---How many words all the lists start with, or end with.
---@param lists jobrun.Node[][]
---@param most integer
---@param word_at fun(list: jobrun.Node[], count: integer): jobrun.Node
---@return integer
local function common_words(lists, most, word_at)
  for count = 1, most do
    for _, list in ipairs(lists) do
      if not tree.same(word_at(list, count), word_at(lists[1], count)) then
        return count - 1
      end
    end
  end
  return most
end

---Command lines are long, and differ in a few words.
---@param column jobrun.Column
---@return fun(node?: jobrun.Node): string
local function differing_words(column)
  local lists, shortest = {}, math.maxinteger
  for _, node in pairs(column.values) do
    table.insert(lists, node.items or {})
    shortest = math.min(shortest, #lists[#lists])
  end
  if #lists < 2 then
    shortest = 0
  end
  local leading = common_words(lists, shortest, function(list, count)
    return list[count]
  end)
  local trailing = common_words(lists, shortest - leading, function(list, count)
    return list[#list + 1 - count]
  end)
  return function(node)
    if not (node and node.items and node.items[1]) then
      return setting_text(node)
    end
    -- The word before is often the flag of the one that differs.
    local words, first = {}, math.max(leading, 1)
    if first > 1 then
      words[1] = "..."
    end
    for index = first, #node.items - trailing do
      local word = node.items[index]
      table.insert(words, type(word.value) == "string" and word.value or setting_text(word))
    end
    if trailing > 0 then
      table.insert(words, "...")
    end
    return table.concat(words, " ")
  end
end

---@param run jobrun.ComparedRun
---@return string
local function time_text(run)
  local seconds = run.status.seconds
  if type(seconds) == "number" and seconds >= 0 and seconds < LONGEST_SECONDS then
    return text.elapsed(seconds)
  end
  return "-"
end

---@param runs jobrun.ComparedRun[]
---@return string folder The deepest that holds them all, with its slash; or nothing.
local function common_folder(runs)
  local folder = runs[1].dir:match("^.*/") or ""
  for _, run in ipairs(runs) do
    while run.dir:sub(1, #folder) ~= folder do
      folder = folder:match("^(.*/)[^/]*/$") or ""
    end
  end
  return folder
end

---@return boolean
local function has_utf8_locale()
  for _, name in ipairs { "LC_ALL", "LC_CTYPE", "LANG" } do
    local locale = os.getenv(name) or ""
    if locale ~= "" then
      return locale:lower():find("utf%-?8") ~= nil
    end
  end
  return false
end

---@param columns jobrun.Column[]
---@param goal? jobrun.Goal
---@return jobrun.Column? column That of the metric that ranks, or else of a loss.
local function drawn_column(columns, goal)
  local drawn
  for _, column in ipairs(columns) do
    if column.group == "metrics" and column.name == (goal and goal.metric or "loss") then
      return column
    elseif column.group == "metrics" and column.name:lower():find("loss") then
      drawn = drawn or column
    end
  end
  return drawn
end

---@param runs jobrun.ComparedRun[]
---@param title string
---@param need integer
---@param text_of fun(run: jobrun.ComparedRun): string
---@return jobrun.TextColumn
local function text_column(runs, title, need, text_of)
  local cells = { printable(title) }
  for index, run in ipairs(runs) do
    cells[index + 1] = printable(text_of(run))
  end
  return { cells = cells, need = need }
end

---@param comparison jobrun.Comparison
---@param column jobrun.Column
---@return jobrun.TextColumn
local function values_column(comparison, column)
  local need = NEED.settings
  local text_of
  if column.group == "metrics" then
    local is_goal = comparison.goal and comparison.goal.metric == column.name
    need, text_of = is_goal and NEED.goal or NEED.metrics, metrics.text
  elseif WORD_LISTS[column.name] then
    text_of = differing_words(column)
    -- Beside other settings, a command mostly repeats them.
    if #comparison.settings > 1 then
      need = NEED.words
    end
  else
    text_of = rounding(column)
  end
  return text_column(comparison.runs, column.title, need, function(run)
    if column.group == "settings" and not (run.description or column.values[run]) then
      return "?"
    end
    return text.excerpt(text_of(column.values[run]), LONGEST_CELL)
  end)
end

---@param runs jobrun.ComparedRun[]
---@param metric string
---@return jobrun.TextColumn
local function curve_column(runs, metric)
  local is_ascii = not has_utf8_locale()
  return text_column(runs, "curve", NEED.curve, function(run)
    local points = metrics.outline(run.dir, metric, run.metrics, CURVE_POINTS)
    return curve.in_a_line(points, is_ascii)
  end)
end

---@param comparison jobrun.Comparison
---@return string
return function(comparison)
  local runs, width = comparison.runs, system.terminal_width()
  local columns = columns_of(comparison, { "dir", "state", "time", width and "curve" })
  local folder = width and common_folder(runs) or ""
  local drawn = width and drawn_column(columns, comparison.goal)
  local shown = {
    text_column(runs, "dir", NEED.run, function(run)
      return run.dir:sub(#folder + 1)
    end),
    text_column(runs, "state", NEED.state, function(run)
      return run.status.state
    end),
    text_column(runs, "time", NEED.time, time_text),
  }
  for _, column in ipairs(columns) do
    table.insert(shown, values_column(comparison, column))
    if column == drawn then
      shown[#shown].need = NEED.goal
      table.insert(shown, curve_column(runs, column.name))
    end
  end
  local heading = folder ~= "" and ("in %s\n"):format(printable(folder)) or ""
  local lines, missing = fitting.lay_out(shown, width)
  if #missing == 0 then
    return heading .. lines
  end
  return ("%s%sno room for %s; `| less -S` shows all\n"):format(heading, lines, text.series(missing))
end
