-- ${best:PATH,min,METRIC}: the directory of the best run that succeeded.
local best_run = require "jobrun.internal.rundir.best_run"
local text = require "jobrun.internal.base.text"

local LONGEST_WARNING = 2000

---A path and a metric's name may have commas of their own.
---@param argument string
---@return string? pattern
---@return jobrun.Goal? goal
local function parse(argument)
  for before, direction, after in argument:gmatch("(),%s*(%a+)%s*()%f[,]") do
    local pattern, metric = text.trim(argument:sub(1, before - 1)), text.trim(argument:sub(after + 1))
    if (direction == "min" or direction == "max") and pattern ~= "" and metric ~= "" then
      return pattern, { direction = direction, metric = metric }
    end
  end
  return nil
end

---@param expansion jobrun.Expansion
---@param argument string
---@return jobrun.Node|false
local function find(expansion, argument)
  local function fail(problem)
    return expansion:fail(("${best:%s}: %s"):format(text.excerpt(argument, 300), problem))
  end
  local shared = expansion.resolver.surroundings
  local pattern, goal = parse(argument)
  if not (pattern and goal) then
    return fail "expected a path, min or max, and a metric, as in ${best:runs/sweep,min,val_loss}"
  end
  -- All the runs of a sweep get the same, also if one of those searched ends meanwhile.
  shared.best_runs = shared.best_runs or {}
  local best = shared.best_runs[argument] or best_run(pattern, goal)
  shared.best_runs[argument] = best
  for _, warning in ipairs(best.warnings) do
    expansion.resolver.problems.warn(warning, "${best:...}: " .. text.excerpt(warning, LONGEST_WARNING))
  end
  if not best.dir then
    return fail(best.problem)
  elseif not utf8.len(best.dir) then
    return fail(("the path %s is not UTF-8 text; rename it"):format(text.excerpt(best.dir, 300)))
  end
  return expansion:literal(best.dir)
end

---@param expansion jobrun.Expansion
---@param parts jobrun.Parts
---@return jobrun.Node|false
return function(expansion, parts)
  local argument = expansion:argument(parts)
  if not argument then
    return false
  end
  return expansion:input("best:" .. argument, function()
    return find(expansion, argument)
  end)
end
