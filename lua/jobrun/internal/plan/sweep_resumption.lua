-- Plans what is left of a sweep. Each run goes on as it would alone; one that never started, from the sweep's file.
local fs = require "jobrun.internal.base.fs"
local resumption = require "jobrun.internal.plan.resumption"
local status_file = require "jobrun.internal.rundir.status_file"
local sweep_folder = require "jobrun.internal.rundir.sweep_folder"
local text = require "jobrun.internal.base.text"
local tree = require "jobrun.internal.data.tree"
local user_error = require "jobrun.internal.base.user_error"
local yaml_reader = require "jobrun.internal.data.yaml_reader"

local sweep_resumption = {}

local NO_TEMPLATES = "{format: 1, templates: [], inputs: {}}"

---@generic T: table
---@param fields T
---@return T
local function copy_of(fields)
  local copy = {}
  for key, value in pairs(fields) do
    copy[key] = value
  end
  return copy
end

---@param entry jobrun.SweepEntry
---@param content string
---@return jobrun.Node
local function parse(entry, content)
  local source = { name = ("the description of run %d in sweep.json"):format(entry.number), layer = 1 }
  local node = yaml_reader.read(content, source, function() end)
  if not node.keys then
    user_error.raise("%s is damaged; restore that file", source.name)
  end
  return node
end

---@param request jobrun.Request
---@param entry jobrun.SweepEntry
---@return jobrun.Run
local function plan_unstarted(request, entry)
  local stored, status = assert(entry.stored), copy_of(assert(entry.origin)) --[[@as jobrun.Status]]
  status.hooks, status.cwd, request.afresh = stored.hooks, fs.absolute("."), false
  local description, templates = parse(entry, stored.config_yaml), parse(entry, stored.templates_yaml or NO_TEMPLATES)
  local run = resumption.plan_from(request, entry.dir, status, description, templates)
  run.earlier, run.is_private = nil, run.is_private or stored.is_private == true
  return run
end

---@param request jobrun.Request
---@param entry jobrun.SweepEntry
---@return jobrun.Run
local function plan_entry(request, entry)
  local status = status_file.read(entry.dir)
  if status then
    -- The sweep has warned once for all its runs.
    status.cwd = fs.absolute(".")
    return resumption.plan_from(request, entry.dir, status)
  elseif entry.stored and not sweep_folder.has_begun(entry.dir) then
    return plan_unstarted(request, entry)
  end
  return resumption.plan(request, entry.dir)
end

---@param request jobrun.Request
---@param entry jobrun.SweepEntry
local function check_keeps_its_axes(request, entry)
  for _, override in ipairs(request.overrides) do
    for _, key in ipairs(entry.keys) do
      if (key .. "."):sub(1, #override.key + 1) == override.key:gsub("%-", "_") .. "." then
        user_error.raise(
          "%s is swept, so one value would make the runs alike; to change one run, resume its own folder",
          text.quote(key)
        )
      end
    end
  end
end

---@param entry jobrun.SweepEntry
local function warn_of_another_folder(entry)
  local began_in = (entry.status or entry.origin or {}).cwd
  if began_in and began_in ~= fs.absolute(".") then
    local warning = "jobrun: warning: the sweep began in %s, and its relative paths now start from here\n"
    io.stderr:write(warning:format(text.excerpt(tostring(began_in), 1000)))
  end
end

---@param sweep jobrun.Sweep
---@return jobrun.SweepEntry[] entries Those that have not succeeded.
function sweep_resumption.left_of(sweep)
  local left = {}
  for _, entry in ipairs(sweep.entries) do
    if not sweep_folder.has_succeeded(entry) then
      table.insert(left, entry)
    end
  end
  return left
end

---@param path string
---@return jobrun.Sweep? sweep The one in that folder, or the one that has yet to start the run of that name.
---@return jobrun.SweepEntry[]? left
function sweep_resumption.find(path)
  if fs.kind(path .. "/status.json") then
    return nil
  end
  local sweep = sweep_folder.read(fs.absolute(path))
  if sweep then
    return sweep, sweep_resumption.left_of(sweep)
  end
  local parent, name = fs.split((path:gsub("/+$", "")))
  sweep = user_error.catch(sweep_folder.read, fs.absolute(parent))
  for _, entry in ipairs(sweep and sweep.entries or {}) do
    if entry.stored and select(2, fs.split(entry.dir)) == name and not sweep_folder.has_begun(entry.dir) then
      return sweep, { entry }
    end
  end
  return nil
end

---@param request jobrun.Request It gets the sweep.
---@param sweep jobrun.Sweep
---@param entries jobrun.SweepEntry[] At least one.
---@return jobrun.Run[]
function sweep_resumption.plan(request, sweep, entries)
  request.sweep = sweep
  warn_of_another_folder(entries[1])
  local runs = {}
  for index, entry in ipairs(entries) do
    if #entries > 1 then
      check_keeps_its_axes(request, entry)
    end
    local run, problem = user_error.catch(plan_entry, copy_of(request), entry)
    if not run then
      return user_error.raise("%s (in run %d of the sweep)", problem, entry.number)
    end
    run.number, run.combination = entry.number, {}
    for place, key in ipairs(entry.keys) do
      run.combination[place] =
        { key = key, value = tree.literal(entry.values[place], run.tree), source = run.tree.source }
    end
    runs[index] = run
  end
  -- They would only make each rank's fork dearer.
  for _, entry in ipairs(sweep.entries) do
    entry.stored = nil
  end
  return runs
end

return sweep_resumption
