-- A sweep is a queue of runs above the coordinator, which knows nothing of it. They run one after another.
local directory = require "jobrun.internal.rundir.directory"
local fs = require "jobrun.internal.base.fs"
local led_runs = require "jobrun.internal.supervisor.run"
local log = require "jobrun.internal.base.log"
local loop = require "jobrun.internal.loop"
local metrics = require "jobrun.internal.rundir.metrics"
local results = require "jobrun.internal.report.result"
local status_file = require "jobrun.internal.rundir.status_file"
local supervisor = require "jobrun.internal.c.supervisor"
local sweep_axes = require "jobrun.internal.plan.sweep"
local text = require "jobrun.internal.base.text"
local user_error = require "jobrun.internal.base.user_error"

local sweep = {}

local MOST_METRICS = 12
local LONGEST_CELL = 40

---@param result? jobrun.Result
---@return string
local function state_cell(result)
  if not result then
    return "not started"
  elseif result.state == "failed" then
    return ("failed (%d)"):format(result.code)
  end
  return result.state
end

---@param runs jobrun.Run[]
---@param ended jobrun.Result[] Of the first so many.
---@return string
local function closing_table(runs, ended)
  local header, columns, is_column, reported = { "run" }, {}, { time = true }, {}
  for _, setting in ipairs(runs[1].combination) do
    header[#header + 1] = text.excerpt(setting.key)
  end
  header[#header + 1] = "state"
  for number = 1, #ended do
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
    local row = { tostring(number) }
    for _, setting in ipairs(run.combination) do
      row[#row + 1] = text.excerpt(sweep_axes.value_text(setting), LONGEST_CELL)
    end
    row[#row + 1] = state_cell(ended[number])
    for _, name in ipairs(columns) do
      row[#row + 1] = metrics.text(reported[number] and reported[number][name])
    end
    rows[number + 1] = row
  end
  return text.columns(rows)
end

---Gives a run its directory, so that `resume` can start it.
---@param run jobrun.Run
---@param request jobrun.Request
local function store_unstarted(run, request)
  local opened = directory.open(run, request)
  status_file.conclude(
    opened.status,
    results.without_culprit("stopped", 1, "node", "its sweep ended before it started")
  )
  local problem = status_file.write(opened.status)
  directory.unlock(opened.locks)
  if problem then
    user_error.raise("%s", problem)
  end
end

---@param runs jobrun.Run[]
---@param first integer
---@param request jobrun.Request
---@param leader jobrun.Leader
local function put_off(runs, first, request, leader)
  for number = first, #runs do
    if not runs[number].earlier then
      local _, problem = user_error.catch(store_unstarted, runs[number], request)
      if problem then
        log.warn("run %d can't be resumed: %s", number, problem)
      end
    end
  end
  local line =
    "the sweep ends, since a node is missing or still busy; go on with each run that has not succeeded, as in: jobrun resume %s"
  local lines = { line:format(text.shell_word(runs[first].dir)) }
  log.say(lines, "bad")
  leader:tell_followers { kind = "result", lines = lines }
end

---@param run jobrun.Run
---@param request jobrun.Request
---@param leader jobrun.Leader
---@return {result: jobrun.Result, lacks_agents: boolean?}
local function lead_one(run, request, leader)
  if run.earlier and run.earlier.state == "succeeded" then
    return { result = results.success() }
  end
  local conclusion, problem = user_error.catch(led_runs.lead, run, request, leader)
  if not conclusion then
    log.say { problem }
    return { result = results.without_culprit("failed", 1, "node", assert(problem)) }
  end
  return conclusion
end

---In a task.
---@param runs jobrun.Run[]
---@param request jobrun.Request
---@param leader jobrun.Leader
---@return integer status That of the first run that failed, unless a signal stopped the sweep.
function sweep.lead(runs, request, leader)
  local ended, status = {}, 0
  for number, run in ipairs(runs) do
    -- A pause of no length takes in the signals that have come.
    if loop.pause(0) or leader:stop_signal() then
      break
    end
    log.say { ("run %d of %d: %s"):format(number, #runs, text.excerpt(sweep_axes.describe(run.combination), 400)) }
    local conclusion = lead_one(run, request, leader)
    ended[number] = conclusion.result
    if status == 0 then
      status = conclusion.result.code
    end
    if conclusion.lacks_agents and conclusion.result.state == "failed" and number < #runs then
      put_off(runs, number + 1, request, leader)
      break
    end
  end
  log.say { "the sweep is in " .. fs.split(runs[1].dir) }
  supervisor.say(closing_table(runs, ended))
  local stop_signal = leader:stop_signal() or loop.stop_signal()
  return stop_signal and 128 + stop_signal or status
end

return sweep
