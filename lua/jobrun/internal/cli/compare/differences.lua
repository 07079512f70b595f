-- The settings in which runs differ, without those that say nothing.
local fs = require "jobrun.internal.base.fs"
local keypath = require "jobrun.internal.data.keypath"
local settings = require "jobrun.internal.config.settings"
local tree = require "jobrun.internal.data.tree"

local differences = {}

-- They say where a run was and what it was called, not what it did.
local IGNORED = { ["launch.dir"] = true, ["launch.id"] = true, ["launch.rendezvous"] = true }
-- A drawn seed has 32 random bits. People choose small ones, or dates.
local SMALL_SEED, LATEST_DATE, SEEDS = 1 << 16, 1 << 25, 1 << 32

-- A run that an older jobrun made lacks the newer settings.
local DEFAULTS = {}
for _, setting in ipairs(settings.launch) do
  DEFAULTS[setting.name] = setting.default
end

---@class jobrun.Difference
---@field key string Dotted; or "--", for the words after that.
---@field values table<jobrun.ComparedRun, jobrun.Node> For the runs that have the key.

---@param node jobrun.Node
---@param dir string
---@return jobrun.Node node With that directory as the template that gives it.
local function without_dir(node, dir)
  if type(node.value) == "string" then
    if not node.value:find(dir, 1, true) then
      return node
    end
    local whole_dir = dir:gsub("%p", "%%%0") .. "%f[^%w_.-]"
    return tree.literal((node.value:gsub(whole_dir, "${run:dir}")), node)
  elseif node.value ~= nil then
    return node
  end
  local copy = tree.copy(node)
  local children = copy.items or copy.fields or {}
  for key, child in pairs(children) do
    children[key] = without_dir(child, dir)
  end
  return copy
end

---@param a? jobrun.Node
---@param b? jobrun.Node
---@return boolean
local function are_equal(a, b)
  if tree.is_absent(a) or tree.is_absent(b) then
    return tree.is_absent(a) == tree.is_absent(b)
  end
  ---@cast a -nil
  ---@cast b -nil
  -- 0 is 0.0 here.
  return a.value ~= nil and a.value == b.value or tree.same(a, b)
end

---@param runs jobrun.ComparedRun[]
---@param values table<jobrun.ComparedRun, jobrun.Node>
---@return boolean
local function are_all_equal(runs, values)
  local first = values[runs[1]]
  for _, run in ipairs(runs) do
    if values[run] ~= first and not are_equal(first, values[run]) then
      return false
    end
  end
  return true
end

---Nothing records that a seed was drawn. But a sweep draws one for all its runs, so if those differ, they were chosen.
---@param runs jobrun.ComparedRun[]
---@param seeds table<jobrun.ComparedRun, jobrun.Node>
---@return boolean
local function look_drawn(runs, seeds)
  local highest, of_sweep = 0, {}
  for _, run in ipairs(runs) do
    local seed = seeds[run] and seeds[run].value
    if math.type(seed) ~= "integer" or seed < SMALL_SEED or seed >= SEEDS then
      return false
    end
    if run.status.number then
      local sweep = fs.split(tostring(run.status.dir))
      of_sweep[sweep] = of_sweep[sweep] or seed
      if of_sweep[sweep] ~= seed then
        return false
      end
    end
    highest = math.max(highest, seed)
  end
  return highest >= LATEST_DATE
end

---Maps are compared key by key, and so are lists of maps that have one length. Anything else is one value.
---@param nodes jobrun.Node[]
---@return string[]? keys
local function inner_keys(nodes)
  local keys, is_known, first = {}, {}, nodes[1]
  for _, node in ipairs(nodes) do
    if node.keys and first.keys then
      for _, key in ipairs(node.keys) do
        if not is_known[key] then
          is_known[key], keys[#keys + 1] = true, key
        end
      end
    elseif not (node.items and first.items and #node.items == #first.items and (node.items[1] or {}).keys) then
      return nil
    end
  end
  for index = 1, first and first.items and #first.items or 0 do
    keys[index] = tostring(index)
  end
  return keys
end

---@param runs jobrun.ComparedRun[]
---@param values table<jobrun.ComparedRun, jobrun.Node>
---@return jobrun.Node[] nodes Each once, and no null. Runs share the nodes of what is spelled alike.
local function distinct(runs, values)
  local nodes, is_known = {}, {}
  for _, run in ipairs(runs) do
    local node = values[run]
    if node and not is_known[node] and not tree.is_absent(node) then
      is_known[node], nodes[#nodes + 1] = true, node
    end
  end
  return nodes
end

---@param found jobrun.Difference[]
---@param runs jobrun.ComparedRun[]
---@param key string
---@param values table<jobrun.ComparedRun, jobrun.Node> They are changed.
local function add_if_telling(found, runs, key, values)
  if are_all_equal(runs, values) then
    return
  end
  for _, run in ipairs(runs) do
    local dir = run.status.dir
    if not values[run] then
      values[run] = DEFAULTS[key]
    elseif type(dir) == "string" and dir:find("^/.") then
      values[run] = without_dir(values[run], dir)
    end
  end
  local is_seed = key == "seed" or key == "launch.fallback_seed"
  if not (are_all_equal(runs, values) or is_seed and look_drawn(runs, values)) then
    table.insert(found, { key = key, values = values })
  end
end

---@param found jobrun.Difference[]
---@param runs jobrun.ComparedRun[]
---@param name? string Nil at the top.
---@param values table<jobrun.ComparedRun, jobrun.Node>
local function collect(found, runs, name, values)
  local keys = inner_keys(distinct(runs, values))
  if not keys then
    return add_if_telling(found, runs, assert(name), values)
  end
  for _, key in ipairs(keys) do
    local dotted = name and name .. "." .. key or key
    local children, is_shared = {}, true
    local first = values[runs[1]] and keypath.child(values[runs[1]], key)
    for _, run in ipairs(runs) do
      local child = values[run] and keypath.child(values[run], key)
      children[run], is_shared = child, is_shared and child == first
    end
    if not (is_shared or IGNORED[dotted]) then
      collect(found, runs, dotted, children)
    end
  end
end

---A key with a dot in it may be spelled as a nested one is.
---@param found jobrun.Difference[]
local function quote_repeated_keys(found)
  local is_taken = {}
  for _, difference in ipairs(found) do
    while is_taken[difference.key] do
      difference.key = '"' .. difference.key .. '"'
    end
    is_taken[difference.key] = true
  end
end

---@param runs jobrun.ComparedRun[]
---@return jobrun.Difference[] differences In the order of the descriptions.
function differences.among(runs)
  local found, described, roots, hooks, args = {}, {}, {}, {}, {}
  for _, run in ipairs(runs) do
    if run.description then
      table.insert(described, run)
      roots[run] = run.description
    end
    hooks[run] = run.choices_with_hooks
    args[run] = tree.list { source = { name = run.dir, layer = 0 } }
    for index, word in ipairs(run.status.args or {}) do
      args[run].items[index] = tree.literal(word, args[run])
    end
  end
  collect(found, described, nil, roots)
  add_if_telling(found, runs, "hooks", hooks)
  add_if_telling(found, runs, "--", args)
  quote_repeated_keys(found)
  return found
end

return differences
