-- What a job hook has changed in the tables that it was given. A change that can't be taken is a user error.
local keypath = require "jobrun.internal.data.keypath"
local plain = require "jobrun.internal.data.plain"
local text = require "jobrun.internal.base.text"
local tree = require "jobrun.internal.data.tree"
local user_error = require "jobrun.internal.base.user_error"
local yaml_writer = require "jobrun.internal.data.yaml_writer"

local edits = {}

---@alias jobrun.Variable {name: string, value: string?} Without a value it is unset.
---@alias jobrun.OptChange {key: string, yaml: string}

---@param opt any
---@return jobrun.Node
local function node_of(opt)
  local node = plain.to_node(opt, {
    source = { name = "job.opt", layer = 0 },
    report = function(path, problem)
      user_error.raise("%s: %s", keypath.join { "job.opt", table.unpack(path) }, problem)
    end,
  })
  if not node.keys then
    user_error.raise "job.opt must stay a table of values by name"
  end
  return node
end

---@param map jobrun.Node
---@return boolean can_be_named Each of its keys can be part of a dotted one.
local function has_plain_keys(map)
  for _, key in ipairs(map.keys) do
    if key == "" or key:find(".", 1, true) then
      return false
    end
  end
  return true
end

---@param old jobrun.Node A map, as is `new`.
---@param new jobrun.Node
---@param prefix string
---@param changes jobrun.OptChange[] It is added to.
local function compare(old, new, prefix, changes)
  for _, key in ipairs(new.keys) do
    local before, after = old.fields[key], new.fields[key]
    if before and before.keys and after.keys and has_plain_keys(before) and has_plain_keys(after) then
      compare(before, after, prefix .. key .. ".", changes)
    elseif not (before and tree.same(before, after)) then
      table.insert(changes, { key = prefix .. key, yaml = yaml_writer.inline(after) })
    end
  end
  for _, key in ipairs(old.keys) do
    if not new.fields[key] then
      table.insert(changes, { key = prefix .. key, yaml = "null" })
    end
  end
end

---@param before table
---@param after any
---@return jobrun.OptChange[] changes A key that is gone becomes null.
function edits.of_opt(before, after)
  local changes = {}
  compare(node_of(before), node_of(after), "", changes)
  return changes
end

---@param value any
---@param what string
---@return string
local function as_word(value, what)
  if type(value) ~= "string" and type(value) ~= "number" then
    user_error.raise("%s must be text or a number, and is a %s", what, type(value))
  elseif tostring(value):find("\0", 1, true) then
    user_error.raise("%s has a zero byte", what)
  end
  return tostring(value)
end

---@param command any
---@return string[]
function edits.command(command)
  if type(command) ~= "table" or command[1] == nil then
    user_error.raise "process.command must be a list that starts with a program"
  end
  local words, count = {}, 0
  for _ in pairs(command) do
    count = count + 1
  end
  for index = 1, count do
    words[index] = as_word(command[index], ("process.command[%d]"):format(index))
  end
  return words
end

---@param before table<string, string>
---@param after any
---@return jobrun.Variable[]
function edits.of_variables(before, after)
  if type(after) ~= "table" then
    user_error.raise "process.env must be a table of values by name"
  end
  local changes = {}
  for name, value in pairs(after) do
    if type(name) ~= "string" or not name:find("^[^=%z]+$") then
      user_error.raise("process.env: %s is no name of a variable", text.quote(tostring(name)))
    elseif value ~= before[name] then
      table.insert(changes, { name = name, value = as_word(value, "process.env." .. name) })
    end
  end
  for name in pairs(before) do
    if after[name] == nil then
      table.insert(changes, { name = name })
    end
  end
  return changes
end

return edits
