-- config.yaml, and the files that follow from it. docs/runs.md has their formats. A failure is refused.
local fs = require "jobrun.internal.base.fs"
local lazy = require "jobrun.internal.base.lazy"
local plain = require "jobrun.internal.data.plain"
local resolved = require "jobrun.internal.data.resolved"
local status_file = require "jobrun.internal.rundir.status_file"
local system = require "jobrun.internal.c.system"
local user_error = require "jobrun.internal.base.user_error"
local yaml_writer = require "jobrun.internal.data.yaml_writer"

local encoding = lazy "jobrun.internal.data.encoding"
local yaml_reader = lazy "jobrun.internal.data.yaml_reader"

local stored_description = {}

local TITLE, ORIGIN = "# jobrun run, format ", "# origin: "
local ORIGIN_KEYS = { "config", "extends", "cwd", "args", "hooks", "hooks_file", "number", "slurm_job", "invocation" }
local TEMPLATES = "config.templates.yaml"

---@param path string
---@return string? content Nil if there is no such file.
local function read(path)
  local content, reason, code = fs.read(path)
  if not content and not fs.means_absent(code) then
    user_error.raise("cannot read %s: %s", path, reason)
  end
  return content
end

---@param path string
---@param content string
---@param is_private boolean
local function write(path, content, is_private)
  local done, reason = fs.replace(path, content, is_private)
  if not done then
    user_error.raise("cannot write %s: %s", path, reason)
  end
end

---@param path string
---@param content string
---@param is_data? boolean
---@return jobrun.Node
local function parse(path, content, is_data)
  content = encoding.decode(content, path)
  encoding.require_utf8(content, path)
  return yaml_reader.read(content, { name = path, layer = 1, is_data = is_data }, function() end)
end

---@param content string
---@return string
local function without_header(content)
  return (content:gsub("^" .. TITLE .. "%d+\n", ""):gsub("^" .. ORIGIN .. "[^\n]*\n", ""))
end

---@param origin jobrun.Origin
---@return string
local function header_of(origin)
  local fields = {}
  for _, key in ipairs(ORIGIN_KEYS) do
    fields[key] = origin[key]
  end
  local node = plain.to_trusted_node(plain.ordered(ORIGIN_KEYS, status_file.pack(fields)), { name = "", layer = 0 })
  return ("%s%d\n%s%s\n"):format(TITLE, status_file.FORMAT, ORIGIN, yaml_writer.inline(node))
end

---@param dir string
---@param attempts integer
---@return string path
local function free_path(dir, attempts)
  local path = ("%s/config.%d.yaml"):format(dir, attempts)
  return fs.exists(path, true) and free_path(dir, attempts + 1) or path
end

---@param path string
---@return boolean
local function was_private(path)
  local info, reason = system.info(path)
  return (info or user_error.raise("cannot read %s: %s", path, reason)).is_private
end

---@param description jobrun.Node
---@return string
function stored_description.json(description)
  return resolved.json(description)
end

---@class jobrun.Storing
---@field dir string
---@field tree jobrun.Node
---@field origin jobrun.Origin
---@field templates? jobrun.Node
---@field for_programs? jobrun.Node What config.json gets.
---@field is_private boolean
---@field attempts? integer Those that were made with the description that is there. Nil in a new directory.

---@param storing jobrun.Storing
---@return string? kept Where the earlier description is now, if it was another.
---@return boolean is_private
function stored_description.write(storing)
  local dir, body, kept = storing.dir, yaml_writer.encode(storing.tree), nil
  local path, content = dir .. "/config.yaml", header_of(storing.origin) .. body
  local before = storing.attempts and read(path)
  -- A secret may be in any value that was stored before, also when nothing says so now.
  local has_secrets = before ~= nil and was_private(path)
  local is_private = storing.is_private or has_secrets
  if before and without_header(before) ~= body and storing.attempts > 0 then
    kept = free_path(dir, storing.attempts)
    write(kept, before, is_private)
  end
  if before ~= content or is_private ~= has_secrets then
    write(path, content, is_private)
  end
  if storing.for_programs then
    write(dir .. "/config.json", stored_description.json(storing.for_programs), is_private)
  end
  if storing.templates then
    write(dir .. "/" .. TEMPLATES, yaml_writer.encode(storing.templates), is_private)
  elseif before then
    local _, reason, code = fs.remove(dir .. "/" .. TEMPLATES)
    if code and not fs.means_absent(code) then
      user_error.raise("cannot remove %s/%s: %s", dir, TEMPLATES, reason)
    end
  end
  return kept, is_private
end

---@param dir string
---@return boolean is_jobruns
---@return jobrun.Origin? origin It stands in for a status.json that was lost.
function stored_description.origin(dir)
  local path = dir .. "/config.yaml"
  local content = read(path) or ""
  local line = content:match("^" .. TITLE .. "%d+\r?\n" .. ORIGIN .. "([^\n]*)")
  local node = line and user_error.catch(parse, path, line, true)
  local format = tonumber(content:match("^" .. TITLE .. "(%d+)"))
  if format and format > status_file.FORMAT then
    user_error.raise("%s is of format %s, which a later jobrun wrote; upgrade this one", dir, format)
  end
  local origin = node and node.keys and plain.from_node(node)
  if origin and status_file.can_be_resumed_from(origin) then
    return true, status_file.unpack(origin)
  end
  return format ~= nil
end

---@param dir string
---@return jobrun.Node description
---@return jobrun.Node? templates
function stored_description.read(dir)
  local path, templates_path = dir .. "/config.yaml", dir .. "/" .. TEMPLATES
  local description = parse(path, read(path) or user_error.raise("%s is missing; restore it", path))
  if not description.keys then
    user_error.raise("%s is damaged: it holds no description", path)
  end
  local templates = read(templates_path)
  if not templates then
    return description
  end
  -- One that is damaged costs only what it was for.
  return description, user_error.catch(parse, templates_path, templates) or { source = description.source }
end

---@param dir string
---@return jobrun.Node[] descriptions Those that a resume has replaced.
function stored_description.earlier(dir)
  local names, reason = fs.list(dir)
  local descriptions = {}
  for _, name in ipairs(names or user_error.raise("cannot read %s: %s", dir, reason)) do
    if name:find("^config%.%d+%.yaml$") then
      local path = dir .. "/" .. name
      descriptions[#descriptions + 1] = user_error.catch(parse, path, read(path) or "")
    end
  end
  return descriptions
end

return stored_description
