-- The run directory and the files that the supervisor keeps in it. docs/runs.md has their formats.
local fs = require "jobrun.base.fs"
local json_writer = require "jobrun.data.json_writer"
local plain = require "jobrun.data.plain"
local refusal = require "jobrun.base.refusal"
local system = require "jobrun.native.system"
local yaml_writer = require "jobrun.data.yaml_writer"

local directory = {}

local FORMAT = 1
local STATUS_KEYS = {
  "format",
  "state",
  "exit_code",
  "attempts",
  "cause",
  "report",
  "name",
  "config",
  "cwd",
  "args",
  "dir",
  "seed",
  "world_size",
  "host",
  "pid",
  "socket",
  "hooks",
  "number",
  "slurm_job",
  "invocation",
  "started",
  "ended",
  "seconds",
}

---@class jobrun.Cause
---@field rank? integer
---@field host string
---@field pid? integer
---@field message string

---@class jobrun.Status
---@field format? integer
---@field state "submitted"|"running"|"succeeded"|"failed"|"stopped"|"died" The last is never stored.
---@field exit_code? integer
---@field attempts integer
---@field cause? jobrun.Cause
---@field name string
---@field report? string[]
---@field config? string
---@field cwd string
---@field args string[]
---@field socket? string Where a live run answers.
---@field hooks? string[] Their names.
---@field number? integer In a sweep.
---@field invocation? string
---@field slurm_job? string
---@field dir string
---@field seed integer
---@field world_size? integer
---@field host string
---@field pid integer The supervisor's.
---@field started string
---@field ended? string
---@field seconds? number

local TAKEN = "%s already holds a run; give another --dir, or go on with `jobrun resume`"

---@return string
function directory.timestamp()
  return os.date("!%Y-%m-%dT%H:%M:%SZ") --[[@as string]]
end

---@param run jobrun.Run
function directory.check_free(run)
  if run.earlier then
    return
  elseif fs.kind(run.dir .. "/status.json", true) then
    refusal.raise(TAKEN, run.dir)
  end
  for _, name in ipairs { "config.yaml", run.runs_programs and "config.json" or nil } do
    if fs.kind(run.dir .. "/" .. name, true) then
      refusal.raise("%s already holds a %s, which a run would replace; give another --dir", run.dir, name)
    end
  end
end

---@param run jobrun.Run
---@param dir string
---@return boolean? done
---@return string? reason
local function store_description(run, dir)
  local content = ("# jobrun run, format %d\n"):format(FORMAT) .. yaml_writer.encode(run.tree)
  local before = run.earlier and fs.read(dir .. "/config.yaml")
  ---@type boolean?, string?
  local done, reason = true, nil
  if before and before ~= content and run.earlier.attempts > 0 then
    local kept = ("%s/config.%d.yaml"):format(dir, run.earlier.attempts)
    done, reason = fs.replace(kept, before)
    if not run.launch.quiet then
      require("jobrun.run.notice").say { "the changes stay in config.yaml; the earlier description is " .. kept }
    end
  end
  if done and before ~= content then
    done, reason = fs.replace(dir .. "/config.yaml", content)
  end
  if done and run.runs_programs then
    done, reason = fs.replace(dir .. "/config.json", json_writer.encode(plain.from_node(run.tree), "  ") .. "\n")
  end
  return done, reason
end

---Of two jobs that want one directory, exactly one gets it.
---@param dir string
---@return boolean? made
---@return string? reason
---@return integer? code
local function claim(dir)
  local made, reason = fs.make_folders(dir)
  if not made then
    return nil, reason
  end
  return system.create_exclusively(dir .. "/config.yaml")
end

---The lock is on a file that every run has and none replaces; and, since logs get deleted, on the folder.
---@param dir string
---@return boolean
function directory.is_live(dir)
  return system.lock(dir .. "/rank0.log", true) == false or system.lock(dir, true) == false
end

---@param run jobrun.Run
---@param request jobrun.Request
---@return jobrun.Status status
---@return integer[] locks Descriptors, which keep other jobs out until they are closed.
function directory.open(run, request)
  ---@type boolean?, string?, integer?, (integer|boolean)?
  local done, reason, code, lock = true, nil, nil, nil
  if not run.earlier then
    done, reason, code = claim(run.dir)
  end
  local is_new = done and not run.earlier
  if done and system.lock(run.dir, true) == false then
    lock = false
  elseif done then
    lock, reason = system.lock(run.dir .. "/rank0.log")
  end
  if code == system.EEXIST or lock == false then
    refusal.raise(lock == false and "%s belongs to a job that is still running" or TAKEN, run.dir)
  elseif lock then
    done, reason = store_description(run, run.dir)
  end
  if not (lock and done) then
    if is_new then
      os.remove(run.dir .. "/config.yaml")
    end
    refusal.raise("cannot write in the run directory %s: %s; choose another with --dir", run.dir, reason)
  end
  local earlier = run.earlier or {}
  return {
    state = "running",
    attempts = earlier.attempts or 0,
    name = run.tree.fields.name.value,
    config = request.config and fs.absolute(request.config),
    cwd = fs.absolute("."),
    args = plain.list(request.args),
    dir = fs.absolute(run.dir),
    seed = run.tree.fields.seed.value,
    host = system.host(),
    pid = system.pid(),
    hooks = next(run.hooks) and require("jobrun.base.text").sorted_keys(run.hooks),
    number = #run.combination > 0 and run.number or earlier.number,
    invocation = request.invocation,
    slurm_job = os.getenv("SLURM_JOB_ID"),
    started = earlier.attempts ~= 0 and earlier.started or directory.timestamp(),
  }, { lock, system.lock(run.dir) or nil }
end

---@param locks integer[]
function directory.unlock(locks)
  for _, lock in ipairs(locks) do
    require("jobrun.native.net").close(lock)
  end
end

---@param status jobrun.Status
---@return string
function directory.status_text(status)
  status.format = FORMAT
  return json_writer.encode(plain.ordered(STATUS_KEYS, status), "  ") .. "\n"
end

---On a full disk the old file's own block still has room for the result, if that is kept short.
---@param path string
---@param status jobrun.Status
---@return boolean done
local function overwrite_status(path, status)
  local file <close> = fs.open(path, "r+b")
  if not file then
    return false
  end
  local brief = {}
  for key, value in pairs(status) do
    brief[key] = key ~= "report" and value or nil
  end
  local cause = status.cause
  brief.cause = cause and { rank = cause.rank, host = cause.host, message = cause.message:match("^[^\n]*") }
  local content = directory.status_text(brief)
  local padding = (" "):rep(file:seek("end") - #content)
  return file:seek("set") and file:write(content, padding) and file:flush() and true or false
end

---@param status jobrun.Status
---@return string? problem
function directory.write_status(status)
  local path = status.dir .. "/status.json"
  local _, reason = fs.replace(path, directory.status_text(status))
  return reason and not overwrite_status(path, status) and ("cannot write %s: %s"):format(path, reason) or nil
end

---On a node that doesn't share the leader's disk, makes a run directory of the same name.
---@param run jobrun.Run
---@param dir string
function directory.mirror(run, dir)
  if claim(dir) then
    store_description(run, dir)
  end
end

---@param dir string
---@param content string The leader's status.json.
function directory.mirror_status(dir, content)
  if fs.read(dir .. "/status.json") ~= content then
    fs.replace(dir .. "/status.json", content)
  end
end

---@param content string
---@return jobrun.Node?
local function parse_object(content)
  local node = refusal.catch(require("jobrun.data.json_reader").read, content, { name = "", layer = 0, is_data = true })
  return node and node.keys and node or nil
end

---@param dir string
---@return jobrun.Status?
function directory.read_status(dir)
  local node = parse_object(fs.read(dir .. "/status.json") or "")
  local status = node and plain.from_node(node)
  if status and math.type(status.format) and status.format > FORMAT then
    refusal.raise("%s is of format %d, which a later jobrun wrote; upgrade this one", dir, status.format)
  end
  return status
      and status.format == FORMAT
      and math.type(status.attempts) == "integer"
      and type(status.state) == "string"
      and status
    or nil
end

return directory
