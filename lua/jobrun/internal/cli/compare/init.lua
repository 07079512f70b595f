-- jobrun compare: runs side by side, the best first.
local alike_yaml = require "jobrun.internal.data.alike_yaml"
local differences = require "jobrun.internal.cli.compare.differences"
local encoding = require "jobrun.internal.data.encoding"
local file = require "jobrun.internal.data.file"
local fs = require "jobrun.internal.base.fs"
local keypath = require "jobrun.internal.data.keypath"
local lazy = require "jobrun.internal.base.lazy"
local output = require "jobrun.internal.cli.output"
local printable = require "jobrun.internal.report.printable"
local ranking = require "jobrun.internal.rundir.ranking"
local read_request = require "jobrun.internal.cli.compare.request"
local search = require "jobrun.internal.rundir.search"
local secrets = require "jobrun.internal.cli.compare.secrets"
local text = require "jobrun.internal.base.text"
local user_error = require "jobrun.internal.base.user_error"

local help = lazy "jobrun.internal.cli.help"

-- Twice Lua's own. What is read of each run stays, and marking it again and again is a sixth of the time.
local COLLECTOR_PAUSE = 400

-- Each is a function from a comparison to its text.
local FORMATS = {
  table = lazy "jobrun.internal.cli.compare.table",
  json = lazy "jobrun.internal.cli.compare.json",
  csv = lazy "jobrun.internal.cli.compare.csv",
}

---@class jobrun.ComparedRun: jobrun.FoundRun
---@field description? jobrun.Node Nil if it can't be read.
---@field choices_with_hooks? jobrun.Node No value shows these.

---@class jobrun.Comparison
---@field runs jobrun.ComparedRun[]
---@field settings jobrun.Difference[]
---@field goal? jobrun.Goal

---@param message string
local function warn(message)
  io.stderr:write("jobrun: warning: " .. printable(message) .. "\n")
end

---@return fun(path: string): jobrun.Node read Refuses a file that holds no map.
local function map_reader()
  local read_yaml = alike_yaml.reader()
  return function(path)
    if fs.kind(path) == "other" then
      user_error.raise("%s is not a regular file", path)
    end
    local content = file.read_text(path)
    encoding.require_utf8(content, path)
    local root = read_yaml(content, path)
    if not root.keys then
      user_error.raise("%s is damaged: it holds no keys", path)
    end
    return root
  end
end

---@param run jobrun.FoundRun
---@param read_map fun(path: string): jobrun.Node
---@return jobrun.Node?
local function read_choices_with_hooks(run, read_map)
  local path = run.dir .. "/config.templates.yaml"
  local record = (run.status.hooks or {})[1] and fs.kind(path) and user_error.catch(read_map, path)
  local choices = record and keypath.get(record, "groups.with_hooks")
  if choices and choices.items and choices.items[1] then
    return choices
  end
end

---@param paths string[]
---@return jobrun.FoundRun[]
local function find_runs(paths)
  for _, path in ipairs(paths) do
    local kind, reason = fs.kind(path)
    if not kind then
      user_error.raise("%s", printable(("cannot read %s: %s%s"):format(path, reason, fs.spelling_hint(path))))
    end
  end
  local runs = search.runs(paths, warn)
  if #runs == 0 then
    user_error.raise("there is no run in %s; give a run, a sweep, or a folder of them", printable(text.series(paths)))
  end
  return runs
end

---@param request jobrun.CompareRequest
---@return jobrun.Comparison
local function compare(request)
  local runs, goal = find_runs(request.paths), request.goal
  ---@cast runs jobrun.ComparedRun[]
  local read_map = map_reader()
  for _, run in ipairs(runs) do
    local problem
    run.description, problem = user_error.catch(read_map, run.dir .. "/config.yaml")
    if problem then
      warn("a run's settings are unknown: " .. problem)
    end
    run.choices_with_hooks = read_choices_with_hooks(run, read_map)
  end
  local settings = differences.among(runs)
  local ranked, problem = ranking.rank(runs, goal, warn)
  if not ranked then
    return user_error.raise("%s", printable(problem or ""))
  end
  ---@cast ranked jobrun.ComparedRun[]
  secrets.hide(settings, ranked, read_map)
  return { runs = ranked, settings = settings, goal = goal }
end

---@param words string[]
---@return integer status
return function(words)
  local request = read_request(words)
  if request.help then
    return output(help.of_command("compare"))
  end
  collectgarbage("incremental", COLLECTOR_PAUSE)
  return output(FORMATS[request.format](compare(request)))
end
