-- A folder that another trainer wrote, and the files in it. What its files say never leads out of it.
local file = require "jobrun.internal.checkpoint.file"
local fs = require "jobrun.internal.base.fs"
local json = require "jobrun.internal.c.json"
local raw = require "jobrun.internal.c.raw"
local skeleton = require "jobrun.internal.checkpoint.skeleton"
local text = require "jobrun.internal.base.text"
local user_error = require "jobrun.internal.base.user_error"

---@class jobrun.CheckpointFolder
---@field path string
---@field names string[] Sorted.
---@field has table<string, boolean>
local Folder = {}
Folder.__index = Folder

---Links are followed, since Hugging Face's cache is made of them.
---@param name any As a file gave it.
---@return string path
function Folder:inside(name)
  if
    type(name) ~= "string"
    or name == ""
    or name:find("^/")
    or name:find("%z")
    or ("/" .. name .. "/"):find("/%.%./")
  then
    user_error.raise("it names %s, which is no file inside its folder", text.quote(tostring(name)))
  end
  return fs.join(self.path, name)
end

---@param name any
---@return jobrun.Tensor
function Folder:bytes(name)
  local path = self:inside(name)
  local bytes, reason = raw.open(path)
  if not bytes then
    user_error.raise("cannot read %s: %s", text.excerpt(path, 400), reason)
  end
  ---@cast bytes -nil
  return bytes
end

---@param name any Of safetensors, or of a file of torch.save.
---@return table
function Folder:state(name)
  local state, problem = user_error.catch(file.decode, self:bytes(name))
  if type(state) ~= "table" then
    user_error.raise("cannot read %s: %s", text.excerpt(self:inside(name), 400), problem or "it holds no table")
  end
  return state
end

---@param name string
---@return table
function Folder:json(name)
  -- Python writes these for a loss that has diverged, though JSON has neither.
  local content = self:bytes(name):tobytes():gsub("([:,%[]%s*)%-?Infinity", "%1null"):gsub("([:,%[]%s*)NaN", "%1null")
  local parsed, problem = json.parse(content)
  if type(parsed) ~= "table" then
    user_error.raise("cannot read %s: %s", self:inside(name), text.excerpt(problem or "it holds no map", 200))
  end
  return skeleton.dress(parsed, {})
end

---@param names string[]
---@return string? name The first that it has.
function Folder:first_of(names)
  for _, name in ipairs(names) do
    if self.has[name] then
      return name
    end
  end
end

---@param pattern string Captures a number.
---@return string? name The one with the highest.
function Folder:highest(pattern)
  local best, most = nil, -1
  for _, name in ipairs(self.names) do
    local number = tonumber(name:match(pattern))
    if number and number > most then
      best, most = name, number
    end
  end
  return best
end

---@param path string
---@return jobrun.CheckpointFolder folder Empty if there is none.
local function open(path)
  local names, reason = fs.list(path)
  if not names then
    user_error.raise("cannot list %s: %s", path, reason)
  end
  local self = { path = path, names = names, has = {} }
  table.sort(self.names)
  for _, name in ipairs(self.names) do
    self.has[name] = true
  end
  return setmetatable(self, Folder)
end

---@param name any
---@return jobrun.CheckpointFolder
function Folder:child(name)
  return open(self:inside(name))
end

return open
