-- Runs a sweep's runs one after another, and closes with a table of them.
local events = require "jobrun.internal.loop"
local fs = require "jobrun.internal.base.fs"
local lifecycle = require "jobrun.internal.supervisor.run"
local log = require "jobrun.internal.base.log"
local metrics = require "jobrun.internal.rundir.metrics"
local supervisor = require "jobrun.internal.c.supervisor"
local sweep = require "jobrun.internal.plan.sweep"
local text = require "jobrun.internal.base.text"
local user_error = require "jobrun.internal.base.user_error"
local verdict = require "jobrun.internal.report.result"

local sweep_runs = {}

local MOST_METRICS = 12
local LONGEST_CELL = 40

---@param runs jobrun.Run[]
---@param results jobrun.Verdict[]
---@return string
local function closing_table(runs, results)
  local header, columns, is_column, reported = { "run" }, {}, { time = true }, {}
  for _, setting in ipairs(runs[1].combination) do
    header[#header + 1] = text.excerpt(setting.key)
  end
  header[#header + 1] = "state"
  for number = 1, #results do
    local names
    names, reported[number] = metrics.last(runs[number].dir)
    for _, name in ipairs(names) do
      if not is_column[name] and #columns < MOST_METRICS then
        is_column[name], columns[#columns + 1], header[#header + 1] = true, name, text.excerpt(name, LONGEST_CELL)
      end
    end
  end
  local rows = { header }
  for number, run in ipairs(runs) do
    local row, result = { tostring(number) }, results[number]
    for _, setting in ipairs(run.combination) do
      row[#row + 1] = text.excerpt(sweep.value_text(setting), LONGEST_CELL)
    end
    row[#row + 1] = not result and "not started"
      or result.state == "failed" and ("failed (%d)"):format(result.code)
      or result.state
    for _, name in ipairs(columns) do
      row[#row + 1] = metrics.text(result and reported[number][name])
    end
    rows[number + 1] = row
  end
  return text.columns(rows)
end

---@param runs jobrun.Run[]
---@param request jobrun.Request
---@param crew jobrun.Crew
---@return integer status That of the first run that failed, unless a signal stopped the sweep.
function sweep_runs.run(runs, request, crew)
  local results, status = {}, 0
  for number, run in ipairs(runs) do
    if events.pause(0) then
      break
    end
    crew.run = run
    if not crew.followers then
      crew = lifecycle.crew_of_one(run.seat.ranks)
    end
    log.say { ("run %d of %d: %s"):format(number, #runs, text.excerpt(sweep.describe(run.combination), 400)) }
    ---@type jobrun.Verdict?, string?
    local result, problem = { state = "succeeded", code = 0, lines = {} }, nil
    if not (run.earlier and run.earlier.state == "succeeded") then
      result, problem = user_error.catch(lifecycle.run, run, request, crew)
    end
    if not result then
      result = verdict.without_culprit("failed", 1, problem or "")
      log.say(result.lines)
    end
    results[number], status = result, status ~= 0 and status or result.code
  end
  log.say { "the sweep is in " .. fs.split(runs[1].dir) }
  supervisor.say(closing_table(runs, results))
  return events.stop_signal and 128 + events.stop_signal or status
end

return sweep_runs
