-- The best run that succeeded, for ${best:...}.
local fs = require "jobrun.internal.base.fs"
local glob = require "jobrun.internal.base.glob"
local ranking = require "jobrun.internal.rundir.ranking"
local search = require "jobrun.internal.rundir.search"
local text = require "jobrun.internal.base.text"

---@class jobrun.BestRun
---@field dir? string Absolute.
---@field problem? string Why there is none.
---@field warnings string[]

---@param pattern string
---@param goal jobrun.Goal
---@param warn fun(message: string)
---@return string? dir
---@return string? problem
local function find(pattern, goal, warn)
  local paths, problem = glob.pick(pattern, "all")
  if not paths then
    return nil, problem
  end
  local runs, succeeded, unfinished = search.runs(paths, warn), {}, {}
  for _, run in ipairs(runs) do
    if run.status.state == "succeeded" then
      table.insert(succeeded, run)
    elseif run.status.state ~= "failed" then
      table.insert(unfinished, run.dir)
    end
  end
  if #runs == 0 then
    return nil, "there is no run there; give a run, a sweep, or a folder of them"
  elseif #succeeded == 0 then
    return nil, ("of %s there, none has succeeded; `jobrun compare` lists them"):format(text.count(#runs, "run"))
  end
  if unfinished[1] then
    warn("left out, since they have not finished: " .. text.series(unfinished))
  end
  local ranked, why_not = ranking.rank(succeeded, goal, warn)
  if not ranked then
    return nil, "of those that succeeded, " .. why_not
  elseif not ranking.score(ranked[1], goal) then
    return nil, ("in each run that succeeded, %s ended as NaN or is missing"):format(text.quote(goal.metric))
  end
  return fs.absolute(ranked[1].dir)
end

---@param pattern string Of runs, sweeps or folders of them.
---@param goal jobrun.Goal
---@return jobrun.BestRun
return function(pattern, goal)
  local warnings = {}
  local dir, problem = find(pattern, goal, function(message)
    table.insert(warnings, message)
  end)
  return { dir = dir, problem = problem, warnings = warnings }
end
