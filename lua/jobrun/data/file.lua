-- Reads a YAML, JSON or Lua file as nodes.
local encoding = require "jobrun.data.encoding"
local fs = require "jobrun.base.fs"
local limits = require "jobrun.base.limits"
local refusal = require "jobrun.base.refusal"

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
    refusal.raise("cannot read %s: %s%s", path, reason, fs.spelling_hint(path))
  elseif #bytes > limits.file_bytes then
    refusal.raise("%s: it is larger than %d MiB, which is the limit", path, limits.file_bytes >> 20)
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
    refusal.raise("%s: expected a .lua, .yaml, .yml or .json file", path)
  end
  local content = file.read_text(path)
  if format == "lua" then
    return require("jobrun.data.lua_reader").read(content, source)
  end
  encoding.require_utf8(content, path)
  if format == "json" then
    return require("jobrun.data.json_reader").read(content, source)
  end
  return require("jobrun.data.yaml_reader").read(content, source, warn)
end

---Runs nothing, and doesn't wait on a pipe or a device.
---@param path string
---@param warn jobrun.Warn
---@return jobrun.Node
function file.read_data(path, warn)
  if file.format(path) == "lua" then
    refusal.raise("%s is a program, and only YAML and JSON are loaded as data", path)
  elseif fs.kind(path) == "other" then
    refusal.raise("%s is not a regular file", path)
  end
  return file.read({ name = path, layer = 0, is_data = true }, warn)
end

return file
