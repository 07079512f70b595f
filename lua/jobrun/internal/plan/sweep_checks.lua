-- Finds what a sweep varies in vain, once all its runs are planned.
local keypath = require "jobrun.internal.data.keypath"
local lazy = require "jobrun.internal.base.lazy"
local tree = require "jobrun.internal.data.tree"

local hydra_overrides = lazy "jobrun.internal.config.hydra.overrides"

local sweep_checks = {}

-- The supervisors meet once, and stay together for all runs.
local FIXED_ALWAYS = { "nodes", "node_rank", "hosts", "hostfile" }
local FIXED_BY_LAUNCHER = { "ranks_per_node" }
local FIXED_ON_SEVERAL_NODES = { "ranks_per_node", "rendezvous", "interface", "heartbeat_timeout" }

---@param first jobrun.Run
---@param run jobrun.Run
---@return string? key Under `launch`.
local function unmet_setting(first, run)
  local lists = { FIXED_ALWAYS }
  if first.identity.size > 1 then
    lists[2] = FIXED_ON_SEVERAL_NODES
  elseif first.identity.is_one_rank then
    lists[2] = FIXED_BY_LAUNCHER
  end
  for _, keys in ipairs(lists) do
    for _, key in ipairs(keys) do
      if run.launch[key] ~= first.launch[key] then
        return key
      end
    end
  end
  if run.identity.size ~= first.identity.size then
    return "attach"
  end
end

---@param runs jobrun.Run[]
---@param problems jobrun.Problems
local function check_one_shape(runs, problems)
  for _, run in ipairs(runs) do
    local key = run.identity and unmet_setting(runs[1], run)
    if key then
      local message = "runs 1 and %d of the sweep differ in this, but all its runs share the nodes that were started; "
        .. "start a sweep for each value"
      local launch = run.tree.fields.launch
      return problems:add_at(launch.fields[key] or launch, "launch." .. key, message:format(run.number))
    end
  end
end

---@param run jobrun.Run
---@param axis jobrun.Axis
---@return jobrun.Node?
local function value_in(run, axis)
  local key = axis.key
  if axis.values[1].source.dialect then
    key = keypath.join((hydra_overrides.locate(run.tree, key)))
  end
  return keypath.get(run.tree, key) or keypath.get(run.tree, (key:gsub("%-", "_")))
end

---@param axis jobrun.Axis
---@param runs jobrun.Run[]
---@param stride integer From one of its values to the next, among the runs.
---@return boolean
local function has_no_effect(axis, runs, stride)
  local varies = false
  for index, value in ipairs(axis.values) do
    varies = varies or not tree.same(value, axis.values[1])
    local first, other = value_in(runs[1], axis), value_in(runs[1 + (index - 1) * stride], axis)
    if first ~= other and not (first and tree.same(first, other)) then
      return false
    end
  end
  return varies
end

---@param axes jobrun.Axis[]
---@param runs jobrun.Run[]
---@param problems jobrun.Problems
function sweep_checks.check(axes, runs, problems)
  check_one_shape(runs, problems)
  local stride = #runs
  for index, axis in ipairs(axes) do
    stride = stride // #axis.values
    local top = keypath.split(axis.key)[1]
    -- These are no part of a run's values.
    local is_choice = axis.is_group or runs[1].description:is_choice(runs[1].combination[index])
    if top ~= "options" and top ~= "hooks" and not is_choice and has_no_effect(axis, runs, stride) then
      local message = "every run gets the same value for this swept key; a later axis, an override or configure sets it"
      problems:warn_at(axis.values[1], axis.key, message)
    end
  end
end

---The axes are read before any swept choice is made.
---@param whole jobrun.Description
---@param job jobrun.Description One run's.
function sweep_checks.check_same_axes(whole, job)
  local expected, found = whole.merged.fields.sweep, job.merged.fields.sweep
  if expected ~= found and not (expected and tree.same(expected, found)) then
    local message =
      "this comes with one choice of a swept group, and the runs of a sweep share its axes; run that choice apart"
    job.problems:add_at(found or expected, "sweep", message)
  end
end

return sweep_checks
