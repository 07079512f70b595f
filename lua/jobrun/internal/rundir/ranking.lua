-- Orders runs by the last value of a metric, and says what may make that order wrong.
local metrics = require "jobrun.internal.rundir.metrics"
local spelling = require "jobrun.internal.base.spelling"
local text = require "jobrun.internal.base.text"

local ranking = {}

---@class jobrun.Goal
---@field metric string
---@field direction "min"|"max"

---@param run jobrun.FoundRun
---@param goal jobrun.Goal
---@return number? score Nil unless it can be compared, which NaN can't.
function ranking.score(run, goal)
  local value = metrics.number(run.metrics.values[goal.metric])
  return value == value and value or nil
end

---@param runs jobrun.FoundRun[]
---@param goal jobrun.Goal
---@return jobrun.FoundRun[] ranked Best first; then those with NaN; then those without a number. Ties keep their order.
function ranking.sorted(runs, goal)
  local ranked, diverged, others, scores, places = {}, {}, {}, {}, {}
  for place, run in ipairs(runs) do
    scores[run], places[run] = ranking.score(run, goal), place
    if scores[run] then
      table.insert(ranked, run)
    elseif metrics.number(run.metrics.values[goal.metric]) then
      table.insert(diverged, run)
    else
      table.insert(others, run)
    end
  end
  table.sort(ranked, function(a, b)
    if scores[a] == scores[b] then
      return places[a] < places[b]
    end
    return (scores[a] < scores[b]) == (goal.direction == "min")
  end)
  table.move(diverged, 1, #diverged, #ranked + 1, ranked)
  return table.move(others, 1, #others, #ranked + 1, ranked)
end

---@param runs jobrun.FoundRun[]
---@return string[] names Of all their metrics, in the order in which they come.
function ranking.metric_names(runs)
  local names, is_known = {}, {}
  for _, run in ipairs(runs) do
    for _, name in ipairs(run.metrics.names) do
      if not is_known[name] then
        is_known[name], names[#names + 1] = true, name
      end
    end
  end
  return names
end

---@param runs jobrun.FoundRun[]
---@param goal jobrun.Goal
---@return string? problem Why none of them can be ranked.
local function check(runs, goal)
  local is_logged = false
  for _, run in ipairs(runs) do
    local value = run.metrics.values[goal.metric]
    if metrics.number(value) then
      return nil
    end
    is_logged = is_logged or value ~= nil
  end
  if is_logged then
    return ("the last value of %s is a number in no run; rank by another metric"):format(text.quote(goal.metric))
  end
  local names = ranking.metric_names(runs)
  for index, name in ipairs(names) do
    names[index] = text.excerpt(name)
  end
  local hint = spelling.hint(goal.metric, names)
  if #names == 0 then
    hint = "; none has logged any"
  elseif hint == "" then
    hint = "; they have " .. text.series(names)
  end
  return ("no run has the metric %s%s"):format(text.quote(goal.metric), hint)
end

---Whether a damaged line may have held a later value: of that metric, or without one, of all.
---@param run jobrun.FoundRun
---@param metric? string
---@return boolean
local function may_be_stale(run, metric)
  local last = run.metrics
  -- A live run may be in the middle of a line.
  if not last.damage or run.status.state == "running" then
    return false
  elseif metric then
    return last.damage > (last.starts[metric] or 0)
  end
  for _, start in pairs(last.starts) do
    if start > last.damage then
      return false
    end
  end
  return true
end

---@param runs jobrun.FoundRun[] Best first, if there is a goal.
---@param goal? jobrun.Goal
---@param warn fun(message: string)
local function warn_of_doubts(runs, goal, warn)
  local unranked = {}
  for _, run in ipairs(runs) do
    if run.metrics.problem then
      warn(run.metrics.problem)
    elseif may_be_stale(run, goal and goal.metric) then
      warn(("%s/metrics.jsonl has a damaged line, so the values before it may not be the last"):format(run.dir))
    elseif goal and run.status.state == "succeeded" and not metrics.number(run.metrics.values[goal.metric]) then
      table.insert(unranked, run.dir)
    end
  end
  if not goal then
    return
  end
  local name, best = text.quote(goal.metric), ranking.score(runs[1], goal)
  if #unranked > 0 then
    warn(("not ranked, for want of a number for %s in metrics.jsonl: %s"):format(name, text.series(unranked)))
  end
  if best == math.huge or best == -math.huge then
    warn(("%s comes first with %s at %s, and may have diverged"):format(runs[1].dir, name, best))
  end
end

---@param runs jobrun.FoundRun[] At least one.
---@param goal? jobrun.Goal Without one they stay in their order.
---@param warn fun(message: string)
---@return jobrun.FoundRun[]? ranked
---@return string? problem
function ranking.rank(runs, goal, warn)
  local problem = goal and check(runs, goal)
  if problem then
    warn_of_doubts(runs, nil, warn)
    return nil, problem
  elseif goal then
    runs = ranking.sorted(runs, goal)
  end
  warn_of_doubts(runs, goal, warn)
  return runs
end

return ranking
