-- Reads a YAML, JSON or Lua file as nodes.
local encoding = require "jobrun.internal.data.encoding"
local fs = require "jobrun.internal.base.fs"
local lazy = require "jobrun.internal.base.lazy"
local limits = require "jobrun.internal.base.limits"
local user_error = require "jobrun.internal.base.user_error"

local json_reader = lazy "jobrun.internal.data.json_reader"
local lua_reader = lazy "jobrun.internal.data.lua_reader"
local yaml_reader = lazy "jobrun.internal.data.yaml_reader"

local file = {}

local FORMATS = { yaml = "yaml", yml = "yaml", json = "json", lua = "lua" }

---A name without an extension, such as /dev/stdin, is YAML: that runs nothing.
---@param path string
---@return "yaml"|"json"|"lua"|nil
function file.format(path)
  local _, extension = fs.stem(path)
  return FORMATS[extension or "yaml"]
end

---@param path string
---@return string
function file.read_text(path)
  local bytes, reason = fs.read(path, limits.file_bytes)
  if not bytes then
    user_error.raise("cannot read %s: %s%s", path, reason, fs.spelling_hint(path))
  elseif #bytes > limits.file_bytes then
    user_error.raise("%s: it is larger than %d MiB, which is the limit", path, limits.file_bytes >> 20)
  end
  return encoding.decode(bytes --[[@as string]], path)
end

---Runs the file if it is Lua.
---@param source jobrun.Source Its name is the path.
---@param warn jobrun.Warn
---@return jobrun.Node
function file.read(source, warn)
  local path = source.name
  local format = file.format(path)
  if not format and fs.kind(path) == "file" then
    user_error.raise("%s: expected a .lua, .yaml, .yml or .json file", path)
  end
  local content = source.content or file.read_text(path)
  source.content = content
  if format == "lua" then
    return lua_reader.read(content, source)
  end
  encoding.require_utf8(content, path)
  if format == "json" then
    return json_reader.read(content, source)
  end
  return yaml_reader.read(content, source, warn)
end

---Runs nothing, and doesn't wait on a pipe or a device.
---@param path string
---@param warn jobrun.Warn
---@return jobrun.Node
function file.read_data(path, warn)
  if file.format(path) == "lua" then
    user_error.raise("%s is a program, and only YAML and JSON are loaded as data", path)
  elseif fs.kind(path) == "other" then
    user_error.raise("%s is not a regular file", path)
  end
  return file.read({ name = path, layer = 0, is_data = true }, warn)
end

return file
