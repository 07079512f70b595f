-- status.json. docs/runs.md has its format.
local fs = require "jobrun.internal.base.fs"
local json_writer = require "jobrun.internal.data.json_writer"
local lazy = require "jobrun.internal.base.lazy"
local plain = require "jobrun.internal.data.plain"
local text = require "jobrun.internal.base.text"
local user_error = require "jobrun.internal.base.user_error"

local json_reader = lazy "jobrun.internal.data.json_reader"

local status_file = {}

---That of the whole run directory.
status_file.FORMAT = 1

-- stylua: ignore
local KEYS = {
  "format", "state", "exit_code", "attempts", "cause", "reason", "report", "name", "config", "extends", "cwd", "args",
  "earlier_args", "dir", "seed", "world_size", "host", "boot", "pid", "socket", "heartbeat", "hooks", "hooks_file", "number",
  "source", "earlier_sources", "slurm_job", "slurm_restarts", "queued", "invocation", "started", "ended", "seconds", "bytes",
}
-- What the system gave, and must get back byte for byte.
local EXACT_KEYS = { "config", "extends", "cwd", "args", "earlier_args", "dir", "hooks_file" }

---@alias jobrun.CauseKind "error"|"exit"|"signal"|"memory"|"timeout"|"node"|"hook"

---@class jobrun.Cause
---@field kind jobrun.CauseKind
---@field rank? integer
---@field host? string Where none is given, that of the run is stored.
---@field pid? integer
---@field message string

---What a run needs to go on, beside its description.
---@class jobrun.Origin
---@field config? string
---@field extends? string[] From the command line.
---@field cwd string
---@field args string[]
---@field hooks? string[] Their names.
---@field hooks_file? string From `exec --hooks`.
---@field number? integer In a sweep.
---@field invocation? string
---@field slurm_job? string

---@class jobrun.Status: jobrun.Origin
---@field format? integer
---@field state "submitted"|"running"|"succeeded"|"failed"|"stopped"|"died" The last is never stored.
---@field exit_code? integer
---@field attempts integer
---@field cause? jobrun.Cause
---@field reason? string Why a job hook ended it early and well.
---@field name string
---@field report? string[]
---@field earlier_args? {attempts: integer, args: string[]}[]
---@field source? jobrun.Revision
---@field earlier_sources? {attempts: integer, commit: string, dirty: boolean?}[]
---@field socket? string Where a live run answers.
---@field heartbeat? number Seconds from one touch of the file to the next.
---@field slurm_restarts? integer
---@field was_dropped? boolean It has died in Slurm's queue. This is never stored.
---@field queued? jobrun.Queued Of its last submission.
---@field dir string
---@field seed integer
---@field world_size? integer
---@field host string
---@field boot? string Tells hosts of one name apart.
---@field pid integer The supervisor's.
---@field started string
---@field ended? string
---@field seconds? number

---@param value any
---@param name string
---@param change fun(value: string, name: string): string
---@return any copy
local function with_texts(value, name, change)
  if type(value) == "string" then
    return change(value, name)
  elseif type(value) ~= "table" then
    return value
  end
  local copy = next(value) and {} or plain.list {}
  for key, item in pairs(value) do
    copy[key] = with_texts(item, name .. "." .. key, change)
  end
  return copy
end

---@param fields table
---@return table packed All UTF-8; `bytes` has the true value of each path or word that isn't.
function status_file.pack(fields)
  local packed, bytes = {}, {}
  for key, value in pairs(fields) do
    packed[key] = value
  end
  for _, key in ipairs(EXACT_KEYS) do
    packed[key] = with_texts(fields[key], key, function(value, name)
      if not utf8.len(value) then
        bytes[name] = value:gsub(".", function(byte)
          return ("%02x"):format(byte:byte())
        end)
      end
      return text.escape_stray_bytes(value)
    end)
  end
  packed.bytes = next(bytes) and bytes
  return packed
end

---@param packed table It is changed.
---@return table fields
function status_file.unpack(packed)
  local bytes = type(packed.bytes) == "table" and packed.bytes or {}
  for _, key in ipairs(EXACT_KEYS) do
    packed[key] = with_texts(packed[key], key, function(value, name)
      local exact = tostring(bytes[name]):gsub("%x%x", function(digits)
        return string.char(tonumber(digits, 16))
      end)
      -- Where the two differ, the text was edited.
      return bytes[name] and text.escape_stray_bytes(exact) == value and exact or value
    end)
  end
  packed.bytes = nil
  return packed
end

---@param status jobrun.Status
---@return string
function status_file.text(status)
  status.format = status_file.FORMAT
  return json_writer.encode(plain.ordered(KEYS, status_file.pack(status)), "  ") .. "\n"
end

---@return string
function status_file.timestamp()
  return os.date("!%Y-%m-%dT%H:%M:%SZ") --[[@as string]]
end

---@param status jobrun.Status It is changed, and not stored.
---@param result jobrun.Result
function status_file.conclude(status, result)
  status.state, status.exit_code, status.cause = result.state, result.code, result.cause
  status.reason = result.reason
  status.ended, status.socket, status.heartbeat, status.report = status_file.timestamp(), nil, nil, nil
  if result.cause then
    result.cause.host = result.cause.host or status.host
  end
  if #result.lines > 0 then
    status.report = result.lines
  end
end

---On a full disk the old file's own block still has room for the result, if that is kept short.
---@param path string
---@param status jobrun.Status
---@return boolean done
local function overwrite(path, status)
  local file = fs.open(path, "r+b")
  if not file then
    return false
  end
  local brief = {}
  for key, value in pairs(status) do
    brief[key] = value
  end
  brief.report = nil
  local cause = status.cause
  brief.cause = cause
    and { kind = cause.kind, rank = cause.rank, host = cause.host, message = cause.message:match("^[^\n]*") }
  local content, size = status_file.text(brief), file:seek("end")
  local is_written = size and file:seek("set") and file:write(content, (" "):rep(size - #content))
  return file:close() and is_written and true or false
end

---@param status jobrun.Status
---@return string? problem
---@return string? content
function status_file.write(status)
  local path, content = status.dir .. "/status.json", status_file.text(status)
  local _, reason = fs.replace(path, content)
  if reason and not overwrite(path, status) then
    return ("cannot write %s: %s"):format(path, reason)
  end
  return nil, content
end

---@param value any
---@param is_item fun(item: any): boolean
---@return boolean
local function is_absent_or_list(value, is_item)
  for key, item in pairs(type(value) == "table" and value or {}) do
    if math.type(key) ~= "integer" or not is_item(item) then
      return false
    end
  end
  return value == nil or type(value) == "table"
end

---@param value any
---@return boolean
local function is_text(value)
  return type(value) == "string"
end

---@param value any
---@return boolean
local function is_replaced_args(value)
  return type(value) == "table" and value.args ~= nil and is_absent_or_list(value.args, is_text)
end

---@param origin table From a file that anyone may have edited.
---@return boolean
function status_file.can_be_resumed_from(origin)
  return (origin.config == nil or is_text(origin.config))
    and (origin.hooks_file == nil or is_text(origin.hooks_file))
    and is_absent_or_list(origin.args, is_text)
    and is_absent_or_list(origin.hooks, is_text)
    and is_absent_or_list(origin.extends, is_text)
    and is_absent_or_list(origin.earlier_args, is_replaced_args)
end

---Refuses a file that can't be read, which is no proof of anything.
---@param dir string
---@return jobrun.Status? status
---@return "missing"|"damaged"|nil fault
function status_file.read(dir)
  local content, reason, code = fs.read(dir .. "/status.json")
  if fs.means_absent(code) then
    return nil, "missing"
  elseif not content then
    user_error.raise("cannot read %s/status.json: %s", dir, reason)
  end
  local node = user_error.catch(json_reader.read, content, { name = "", layer = 0, is_data = true })
  local status = node and node.keys and plain.from_node(node) or {}
  if math.type(status.format) and status.format > status_file.FORMAT then
    user_error.raise("%s is of format %d, which a later jobrun wrote; upgrade this one", dir, status.format)
  elseif
    status.format ~= status_file.FORMAT
    or math.type(status.attempts) ~= "integer"
    or type(status.state) ~= "string"
    or not status_file.can_be_resumed_from(status)
  then
    return nil, "damaged"
  end
  return status_file.unpack(status)
end

return status_file
