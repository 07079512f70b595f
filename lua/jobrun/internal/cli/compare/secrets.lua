-- Keeps tokens out of a comparison, which is made to be passed on. docs/compare.md has the rules.
local fs = require "jobrun.internal.base.fs"
local keypath = require "jobrun.internal.data.keypath"
local system = require "jobrun.internal.c.system"
local tree = require "jobrun.internal.data.tree"
local user_error = require "jobrun.internal.base.user_error"

local secrets = {}

local SHORTEST_SECRET, SHORTEST_RANDOM = 8, 20
-- stylua: ignore
local SECRET_NAMES = {
  "token", "secret", "password", "passwd", "credentials", "apikey", "api_key", "access_key", "secret_key", "private_key",
}

---@class jobrun.Hiding
---@field read_map fun(path: string): jobrun.Node
---@field outside table<jobrun.ComparedRun, string[]|false> What came from outside; false if the run's files are public.
---@field is_secret_name table<string, boolean>
---@field stand_ins table<string, string>
---@field count integer

---@param self jobrun.Hiding
---@param name string A key, or a program's flag.
---@return boolean
local function names_a_secret(self, name)
  if self.is_secret_name[name] == nil then
    local spelled, is_secret = name:lower():gsub("%-", "_"), false
    for _, ending in ipairs(SECRET_NAMES) do
      is_secret = is_secret or spelled:sub(-#ending) == ending
    end
    self.is_secret_name[name] = is_secret
  end
  return self.is_secret_name[name]
end

---@param node? jobrun.Node
---@param texts string[] Gets those in it that are long enough, and are no paths.
local function collect_texts(node, texts)
  if not node then
    return
  elseif type(node.value) == "string" and #node.value >= SHORTEST_SECRET and not node.value:find("^/") then
    table.insert(texts, node.value)
  end
  for _, child in pairs(node.items or node.fields or {}) do
    collect_texts(child, texts)
  end
end

---@param path string
---@return boolean is_private Also if that can't be known.
local function may_be_private(path)
  local info = fs.kind(path) and system.info(path)
  return not info or info.is_private
end

---@param self jobrun.Hiding
---@param run jobrun.ComparedRun
---@return string[]|false texts
local function texts_from_outside(self, run)
  if not run.description or not may_be_private(run.dir .. "/config.yaml") then
    return false
  end
  local texts, path = {}, run.dir .. "/config.templates.yaml"
  collect_texts(keypath.get(run.description, "launch.env"), texts)
  local exported = keypath.get(run.description, "launch.slurm.export")
  if exported and tostring(exported.value):find("=") then
    collect_texts(exported, texts)
  end
  local record = fs.kind(path) and user_error.catch(self.read_map, path)
  local inputs = record and keypath.get(record, "inputs") or {}
  for name, value in pairs(inputs.fields or {}) do
    local loaded = name:match("^load:(.*)$")
    if name:find("^env:") or loaded and may_be_private(fs.join(tostring(run.status.cwd), fs.expand_home(loaded))) then
      collect_texts(value, texts)
    end
  end
  return texts
end

---Lua's os.getenv leaves no trace but this.
---@param value string
---@return boolean
local function looks_random(value)
  for word in value:gmatch("%w+") do
    if #word >= SHORTEST_RANDOM and word:find("%d") and word:find("%a") then
      return true
    end
  end
  return false
end

---@param self jobrun.Hiding
---@param run jobrun.ComparedRun
---@param name string What the text is the value of.
---@param value string
---@return boolean
local function is_secret(self, run, name, value)
  local flag = value:match("^([%w_.-]+)=")
  -- A tokenizer's pad_token is "<pad>" or "[PAD]".
  if names_a_secret(self, flag or name) and value:find("^[^<[]") or value:find("://[^/@%s]*:[^/@%s]+@") then
    return true
  elseif #value < SHORTEST_SECRET then
    return false
  elseif self.outside[run] == nil then
    self.outside[run] = texts_from_outside(self, run)
  end
  local outside = self.outside[run]
  if not outside then
    return false
  end
  for _, secret in ipairs(outside) do
    if value:find(secret, 1, true) then
      return true
    end
  end
  return looks_random(value)
end

---@param self jobrun.Hiding
---@param run jobrun.ComparedRun
---@param name string
---@param node jobrun.Node
---@return jobrun.Node
local function hidden(self, run, name, node)
  local value = node.value
  if type(value) == "string" and is_secret(self, run, name, value) then
    if not self.stand_ins[value] then
      self.count = self.count + 1
      self.stand_ins[value] = ("<hidden %d>"):format(self.count)
    end
    return tree.literal(self.stand_ins[value], node)
  elseif value ~= nil then
    return node
  end
  local copy, flag = tree.copy(node), nil
  for index, item in ipairs(node.items or {}) do
    copy.items[index] = hidden(self, run, flag or name, item)
    flag = type(item.value) == "string" and item.value:match("^%-%-[%w_.-]+$") or nil
  end
  for _, key in ipairs(node.keys or {}) do
    copy.fields[key] = hidden(self, run, key, node.fields[key])
  end
  return copy
end

---Equal secrets get equal stand-ins, so it still shows which runs differ.
---@param settings jobrun.Difference[] Their values are changed.
---@param runs jobrun.ComparedRun[]
---@param read_map fun(path: string): jobrun.Node
function secrets.hide(settings, runs, read_map)
  ---@type jobrun.Hiding
  local self = { read_map = read_map, outside = {}, is_secret_name = {}, stand_ins = {}, count = 0 }
  for _, setting in ipairs(settings) do
    for _, run in ipairs(runs) do
      local node = setting.values[run]
      setting.values[run] = node and hidden(self, run, setting.key, node)
    end
  end
end

return secrets
