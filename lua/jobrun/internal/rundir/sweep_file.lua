-- sweep.json: every run of a sweep, stored before the first starts. It is written once. docs/sweeps.md has its format.
local fs = require "jobrun.internal.base.fs"
local json_writer = require "jobrun.internal.data.json_writer"
local lazy = require "jobrun.internal.base.lazy"
local plain = require "jobrun.internal.data.plain"
local status_file = require "jobrun.internal.rundir.status_file"
local system = require "jobrun.internal.c.system"
local user_error = require "jobrun.internal.base.user_error"

local json_reader = lazy "jobrun.internal.data.json_reader"

local sweep_file = {}

local FORMAT = 1
local ORIGIN_KEYS = { "config", "extends", "cwd", "args", "hooks_file", "slurm_job", "invocation", "bytes" }
local RUN_KEYS = { "dir", "values", "hooks", "is_private", "config_yaml", "templates_yaml", "bytes" }

---@class jobrun.StoredRun
---@field dir string Relative to the sweep's folder, if it is inside it.
---@field values string[] One for each swept key.
---@field hooks? string[]
---@field is_private? boolean
---@field config_yaml string
---@field templates_yaml? string

---@class jobrun.StoredSweep
---@field origin jobrun.Origin
---@field keys string[]
---@field runs jobrun.StoredRun[]

---Several sweeps may have been given one --dir.
---@param folder string
---@param index integer
---@return string
local function path_of(folder, index)
  if index == 1 then
    return fs.join(folder, "sweep.json")
  end
  return fs.join(folder, ("sweep.%d.json"):format(index))
end

---@param folder string
---@return string[] paths The oldest first.
function sweep_file.paths(folder)
  local paths = {}
  while fs.exists(path_of(folder, #paths + 1)) do
    table.insert(paths, path_of(folder, #paths + 1))
  end
  return paths
end

---@param keys string[]
---@param fields table
---@return string
local function one_line(keys, fields)
  local chosen = {}
  for _, key in ipairs(keys) do
    chosen[key] = fields[key]
  end
  return json_writer.encode(plain.ordered(keys, status_file.pack(chosen)))
end

---@param folder string
---@return string path
local function claim(folder)
  local index = 0
  while true do
    index = index + 1
    local done, reason, code = fs.claim(path_of(folder, index))
    if done then
      return path_of(folder, index)
    elseif code ~= system.EEXIST then
      user_error.raise("cannot write in the sweep's folder %s: %s; choose another with --dir", folder, reason)
    end
  end
end

---A failure is refused.
---@param folder string
---@param origin jobrun.Origin
---@param keys string[]
---@param next_run fun(): jobrun.StoredRun? One at a time, since there may be thousands.
---@return string path
function sweep_file.write(folder, origin, keys, next_run)
  local lines, is_private = {}, false
  for run in next_run do
    table.insert(lines, one_line(RUN_KEYS, run))
    is_private = is_private or run.is_private == true
  end
  local content = ('{\n"format": %d,\n"origin": %s,\n"keys": %s,\n"runs": [\n%s\n]\n}\n'):format(
    FORMAT,
    one_line(ORIGIN_KEYS, origin),
    json_writer.encode(keys),
    table.concat(lines, ",\n")
  )
  local path = claim(folder)
  local done, reason = fs.replace(path, content, is_private)
  if not done then
    os.remove(path)
    user_error.raise("cannot write %s: %s", path, reason)
  end
  return path
end

---@param value any
---@return boolean
local function is_texts(value)
  if type(value) ~= "table" then
    return false
  end
  for key, item in pairs(value) do
    if math.type(key) ~= "integer" or type(item) ~= "string" then
      return false
    end
  end
  return true
end

---@param run any
---@param keys string[]
---@return boolean
local function is_run(run, keys)
  return type(run) == "table"
    and type(run.dir) == "string"
    and is_texts(run.values)
    and #run.values == #keys
    and is_texts(run.hooks or {})
    and type(run.config_yaml) == "string"
    and type(run.templates_yaml or "") == "string"
end

---@param stored table
---@return boolean
local function is_sound(stored)
  local has_head = stored.format == FORMAT
    and type(stored.origin) == "table"
    and status_file.can_be_resumed_from(stored.origin)
    and is_texts(stored.keys)
    and stored.keys[1] ~= nil
    and type(stored.runs) == "table"
  if not has_head then
    return false
  end
  for _, run in ipairs(stored.runs) do
    if not is_run(run, stored.keys) then
      return false
    end
  end
  return true
end

---Refuses a file that is damaged, or can't be read.
---@param path string
---@return jobrun.StoredSweep? sweep Nil if jobrun was killed before it had stored any.
function sweep_file.read(path)
  local content, reason = fs.read(path)
  if not content then
    return user_error.raise("cannot read %s: %s", path, reason)
  elseif content == "" then
    return nil
  end
  local node = user_error.catch(json_reader.read, content, { name = "", layer = 0, is_data = true })
  local stored = node and node.keys and plain.from_node(node) or {}
  if math.type(stored.format) and stored.format > FORMAT then
    user_error.raise("%s is of format %d, which a later jobrun wrote; upgrade this one", path, stored.format)
  elseif not is_sound(stored) then
    user_error.raise("%s is damaged; restore it, or remove it to go on with the runs that have folders", path)
  end
  status_file.unpack(stored.origin)
  for _, run in ipairs(stored.runs) do
    status_file.unpack(run)
  end
  return stored
end

return sweep_file
