-- Stores a sweep's plan, so that the runs that never start can be planned again from it.
local directory = require "jobrun.internal.rundir.directory"
local fs = require "jobrun.internal.base.fs"
local heap = require "jobrun.internal.base.heap"
local sweep_axes = require "jobrun.internal.plan.sweep"
local sweep_file = require "jobrun.internal.rundir.sweep_file"
local text = require "jobrun.internal.base.text"
local yaml_writer = require "jobrun.internal.data.yaml_writer"

local stored_sweep = {}

local LONGEST_VALUE = 400

---@param run jobrun.Run
---@return string[]
local function values_of(run)
  local values = {}
  for index, setting in ipairs(run.combination) do
    values[index] = text.excerpt(sweep_axes.value_text(setting), LONGEST_VALUE)
  end
  return values
end

---@param run jobrun.Run
---@param folder string
---@return jobrun.StoredRun
local function stored_run(run, folder)
  local parent, name = fs.split(run.dir)
  ---@type jobrun.StoredRun
  local stored = { dir = run.dir, values = values_of(run), config_yaml = yaml_writer.encode(run.tree) }
  if parent == folder then
    stored.dir = name
  end
  if next(run.hooks) then
    stored.hooks = text.sorted_keys(run.hooks)
  end
  stored.is_private = run.is_private or nil
  stored.templates_yaml = run.templates and yaml_writer.encode(run.templates)
  return stored
end

---A failure is refused.
---@param runs jobrun.Run[] Frozen.
---@param request jobrun.Request
---@param folder? string By default, the one that holds the first run.
---@return jobrun.Sweep
function stored_sweep.create(runs, request, folder)
  local own_folder, keys, entries = fs.split(runs[1].dir), {}, {}
  for index, setting in ipairs(runs[1].combination) do
    keys[index] = setting.key
  end
  folder = folder or own_folder
  local path = sweep_file.write(folder, directory.origin_of(runs[1], request), keys, function()
    local run = runs[#entries + 1]
    if not run then
      return nil
    end
    heap.keep_small()
    local stored = stored_run(run, own_folder)
    table.insert(entries, { number = run.number, dir = run.dir, keys = keys, values = stored.values })
    return stored
  end)
  return { folder = folder, paths = { path }, entries = entries }
end

return stored_sweep
