-- What `jobrun.config()` can't learn from JSON: which lists are pairs, and which "inf" or "nan" is really text.
local keypath = require "jobrun.internal.data.keypath"
local lazy = require "jobrun.internal.base.lazy"

local json_writer = lazy "jobrun.internal.data.json_writer"

local config_types = {}

-- Linux starts no program that has a variable of 128 KiB.
local LONGEST_VARIABLE = 100000
local LOOKS_NON_FINITE = { inf = true, ["-inf"] = true, nan = true }

---@alias jobrun.Path (string|integer)[]

---@param node jobrun.Node
---@param path jobrun.Path With Python's indices.
---@param found jobrun.Path[]
local function find_texts(node, path, found)
  if LOOKS_NON_FINITE[node.value] then
    table.insert(found, { table.unpack(path) })
  end
  for key, child in pairs(node.items or node.fields or {}) do
    table.insert(path, node.items and key - 1 or key)
    find_texts(child, path, found)
    table.remove(path)
  end
end

---@param run jobrun.Run
---@return jobrun.Path[] pairs
---@return jobrun.Path[] lists_of_pairs
function config_types.pairs_of(run)
  local single, lists = {}, {}
  for _, option in ipairs(run.variant.declarations.options) do
    if option.type == "pair" or option.of == "pair" then
      local path = keypath.split(option.name)
      ---@type jobrun.Node?
      local node = run.shown or run.tree
      for _, key in ipairs(path) do
        node = node and node.fields and node.fields[key]
      end
      -- `configure` may have put anything there.
      local items = node and node.items
      local has_only_lists = items ~= nil
      for _, item in ipairs(items or {}) do
        has_only_lists = has_only_lists and item.items ~= nil
      end
      if option.type == "pair" and items then
        table.insert(single, path)
      elseif has_only_lists then
        table.insert(lists, path)
      end
    end
  end
  return single, lists
end

---@param run jobrun.Run
---@return string|false value For JOBRUN_CONFIG_TYPES; false if there is nothing to say.
function config_types.variable(run)
  local texts, single, lists = {}, config_types.pairs_of(run)
  find_texts(run.shown or run.tree, {}, texts)
  if #texts + #single + #lists == 0 then
    return false
  end
  local value = json_writer.encode { texts = texts, pairs = single, lists_of_pairs = lists }
  if #value > LONGEST_VARIABLE then
    return json_writer.encode { keeps_all_texts = true, pairs = single, lists_of_pairs = lists }
  end
  return value
end

return config_types
