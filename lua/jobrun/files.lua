-- Files and patterns, for Lua descriptions and hooks. A failure is `nil, message`.
local file = require "jobrun.internal.data.file"
local fs = require "jobrun.internal.base.fs"
local glob = require "jobrun.internal.base.glob"
local lazy = require "jobrun.internal.base.lazy"
local plain = require "jobrun.internal.data.plain"
local system = require "jobrun.internal.c.system"
local user_error = require "jobrun.internal.base.user_error"

local json_writer = lazy "jobrun.internal.data.json_writer"
local keypath = lazy "jobrun.internal.data.keypath"
local spare_argument = lazy "jobrun.internal.base.spare_argument"
local yaml_writer = lazy "jobrun.internal.data.yaml_writer"

local files = {}

---A second path or a table of options would be ignored; a count or a mode does no harm.
---@param spare any
---@return boolean
local function asks_for_something(spare)
  if type(spare) == "table" then
    return next(spare) ~= nil
  end
  return type(spare) == "string" and spare:find("[./*]") ~= nil
end

---Call it straight from the function that the job called.
---@param value any
---@param spare? any
---@return string
local function checked(value, spare)
  if type(value) ~= "string" then
    error("expected a path or a pattern, found " .. type(value), 3)
  elseif spare and asks_for_something(spare) then
    local message = "expected one path or pattern, and no options; join a folder and a name with /"
    if spare_argument.is_written(2, message, false, 2) then
      error(message, 3)
    end
  end
  return value
end

---Every match, in natural order; perhaps none.
---@param pattern string
---@return string[]? paths
---@return string? message
function files.glob(pattern, ...)
  local matches, problem, forbidden = glob.all(checked(pattern, ...))
  if problem then
    return nil, ("cannot search for '%s': %s"):format(pattern, problem)
  end
  glob.warn_of(pattern, forbidden)
  return plain.list(matches)
end

---The only match.
---@param pattern string
---@return string? path
---@return string? message
function files.one(pattern, ...)
  local matches, problem = glob.pick(checked(pattern, ...), "one")
  return matches and matches[1], problem
end

---The last match in natural order.
---@param pattern string
---@return string? path
---@return string? message
function files.latest(pattern, ...)
  local matches, problem = glob.pick(checked(pattern, ...), "latest")
  return matches and matches[1], problem
end

---@param path string
---@return "file"|"folder"|"other"|nil kind Nil if there is nothing of that name.
---@return string? message If that can't be known.
function files.kind(path, ...)
  local kind, reason = fs.look(fs.expand_home(checked(path, ...)))
  if reason then
    return nil, ("cannot look at %s: %s"):format(path, reason)
  end
  return kind or nil
end

---A file's bytes.
---@param path string
---@return string? content
---@return string? message
function files.read(path, ...)
  local content, reason = fs.read(fs.expand_home(checked(path, ...)))
  return content, reason and ("cannot read %s: %s"):format(path, reason)
end

---@param value table
---@return string
local function as_yaml(value)
  local function report(keys, problem)
    error(("%s cannot be written as YAML: %s"):format(#keys > 0 and keypath.join(keys) or "the value", problem), 0)
  end
  return yaml_writer.encode(plain.to_node(value, { source = { name = "files.write", layer = 0 }, report = report }))
end

---Raises on what can't be written.
---@param path string
---@param value any
---@return string
local function content_of(path, value)
  if type(value) == "string" then
    return value
  elseif type(value) ~= "table" then
    error("expected text or a table to write, found " .. type(value), 0)
  end
  local _, extension = fs.stem(path)
  if extension == "json" then
    return json_writer.encode(value, "  ") .. "\n"
  elseif extension == "yaml" or extension == "yml" then
    return as_yaml(value)
  end
  error(("a table is written as JSON or YAML, so the name %s must end in .json, .yaml or .yml"):format(path), 0)
end

---@param path string
---@param content string
---@return boolean? done
---@return string? reason
local function replace(path, content)
  local kind = fs.kind(path)
  if kind == "file" then
    local old = system.info(path)
    -- The rename must replace a link's file, and not the link.
    return fs.replace(fs.absolute(path), content, old and old.is_private)
  elseif kind then
    return nil, "it is not a regular file"
  end
  return fs.replace(path, content)
end

---Writes text as it is, or a table as JSON or YAML by the extension. Readers see the old file or the new, never a part.
---@param path string Its folder must exist.
---@param value string|table
---@return boolean? done
---@return string? message
function files.write(path, value, ...)
  checked(path)
  if ... ~= nil then
    local message = "files.write takes a path and one value, and always replaces the whole file"
    if spare_argument.is_written(3, message) then
      error(message, 2)
    end
  end
  local is_sound, content = pcall(content_of, path, value)
  if not is_sound then
    error(content, 2)
  end
  local done, reason = replace(fs.expand_home(path), content)
  if not done then
    return nil, ("cannot write %s: %s"):format(path, reason)
  end
  return true
end

---@type table<string, boolean>
local warned = {}

---@type jobrun.Warn
local function warn_once(topic, message)
  if not warned[topic] then
    warned[topic] = true
    io.stderr:write("jobrun: warning: " .. message .. "\n")
  end
end

---The data of the one YAML or JSON file that matches. Nothing in the file runs.
---@param pattern string
---@return any data
---@return string? message
function files.load(pattern, ...)
  local path, problem = files.one(checked(pattern, ...))
  local node
  if path then
    node, problem = user_error.catch(file.read_data, path, warn_once)
  end
  if not node then
    return nil, problem
  end
  return plain.from_node(node)
end

---The folder of the Lua file that calls this.
---@param name? nil
---@return string
function files.here(name)
  if type(name) == "string" then
    error('files.here takes no name; write files.here() .. "/NAME"', 2)
  end
  local caller = debug.getinfo(2, "S")
  return (fs.split(caller and caller.source:match("^@(.*)$") or "."))
end

return files
