-- Finds what a sweep varies in vain, once all its runs are planned.
local keypath = require "jobrun.internal.data.keypath"
local tree = require "jobrun.internal.data.tree"

local sweep_checks = {}

-- The supervisors meet once, and stay together for all runs.
local FIXED_ALWAYS = { "nodes", "node_rank" }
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
---@param key string
---@return jobrun.Node?
local function value_in(run, key)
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
    local first, other = value_in(runs[1], axis.key), value_in(runs[1 + (index - 1) * stride], axis.key)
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
  for _, axis in ipairs(axes) do
    stride = stride // #axis.values
    local top = keypath.split(axis.key)[1]
    -- These two are no part of a run's values.
    if top ~= "options" and top ~= "hooks" and has_no_effect(axis, runs, stride) then
      local message = "every run gets the same value for this swept key; a later axis, an override or configure sets it"
      problems:warn_at(axis.values[1], axis.key, message)
    end
  end
end

return sweep_checks
