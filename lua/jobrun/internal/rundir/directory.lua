-- Takes a run directory for one job, and stores the job's description there.
local fs = require "jobrun.internal.base.fs"
local lazy = require "jobrun.internal.base.lazy"
local log = require "jobrun.internal.base.log"
local plain = require "jobrun.internal.data.plain"
local resolved = require "jobrun.internal.data.resolved"
local status_file = require "jobrun.internal.rundir.status_file"
local stored_description = require "jobrun.internal.rundir.stored_description"
local system = require "jobrun.internal.c.system"
local text = require "jobrun.internal.base.text"
local user_error = require "jobrun.internal.base.user_error"

local liveness = lazy "jobrun.internal.rundir.liveness"
local net = lazy "jobrun.internal.c.net"

local directory = {}

---@class jobrun.OpenDirectory
---@field status jobrun.Status Not yet stored.
---@field locks integer[] Descriptors, which keep other jobs out until they are closed.
---@field is_private boolean Its description is its owner's alone.

local TAKEN = "%s already holds a run; give another --dir, or go on with `jobrun resume`"
local UNWRITABLE = "cannot write in the run directory %s: %s; choose another with --dir"

---@param run jobrun.Run
---@return string[] names The files that describe it.
function directory.files_of(run)
  return { "config.yaml", "config.templates.yaml", run.traits.reads_config_json and "config.json" or nil }
end

---@param run jobrun.Run
function directory.check_free(run)
  if run.earlier or not fs.exists(run.dir) then
    return
  elseif fs.exists(run.dir .. "/status.json", true) or stored_description.origin(run.dir) then
    user_error.raise(TAKEN, run.dir)
  end
  for _, name in ipairs(directory.files_of(run)) do
    if fs.exists(run.dir .. "/" .. name, true) then
      user_error.raise("%s already holds a %s, which a run would replace; give another --dir", run.dir, name)
    end
  end
end

---Of two jobs that want one directory, exactly one gets it.
---@param dir string
local function claim(dir)
  local done, reason, code = fs.claim(dir .. "/config.yaml")
  if not done then
    user_error.raise(code == system.EEXIST and TAKEN or UNWRITABLE, dir, reason)
  end
end

---@param dir string
---@param locks integer[] They are added.
local function lock(dir, locks)
  local fd, reason = system.lock(dir, true), nil
  if fd ~= false then
    fd, reason = system.lock(dir .. "/rank0.log")
  end
  if not fd then
    user_error.raise(fd == false and "%s belongs to a job that is still running" or UNWRITABLE, dir, reason)
  end
  table.insert(locks, fd)
  table.insert(locks, system.lock(dir) or nil)
end

---@param run jobrun.Run
---@param request jobrun.Request
---@return jobrun.Origin
function directory.origin_of(run, request)
  return {
    config = request.config and fs.absolute(request.config),
    extends = request.extends,
    hooks_file = request.hooks_file,
    cwd = fs.absolute("."),
    args = plain.list(request.args),
    hooks = next(run.hooks) and text.sorted_keys(run.hooks),
    number = #run.combination > 0 and run.number or run.earlier and run.earlier.number,
    invocation = request.invocation,
    slurm_job = os.getenv("SLURM_JOB_ID"),
  }
end

---@param words string[]
---@return string
local function as_typed(words)
  local quoted = {}
  for index, word in ipairs(words) do
    quoted[index] = text.shell_word(word)
  end
  return table.concat(quoted, " ")
end

---@param status jobrun.Status
---@param earlier jobrun.Status
local function keep_replaced_args(status, earlier)
  status.earlier_args = earlier.earlier_args
  local before = as_typed(earlier.args or {})
  if before ~= as_typed(status.args) then
    status.earlier_args = status.earlier_args or {}
    table.insert(status.earlier_args, { attempts = earlier.attempts, args = earlier.args or {} })
    if before ~= "" then
      log.warn("the words after -- replace %s; status.json keeps those as earlier_args", text.excerpt(before, 1000))
    end
  end
end

---@param run jobrun.Run
---@param origin jobrun.Origin
---@param attempts? integer Those that were made with the description that is there.
---@return boolean is_private
function directory.store_description(run, origin, attempts)
  local kept, is_private = stored_description.write {
    dir = run.dir,
    tree = run.tree,
    origin = origin,
    templates = run.templates,
    for_programs = run.traits.reads_config_json and run.tree or nil,
    is_private = run.is_private,
    attempts = attempts,
  }
  if kept and not (run.launch and run.launch.quiet) then
    local also = ""
    if run.reworked and run.reworked[1] then
      also = ", also those to " .. text.series(run.reworked)
    end
    log.say { ("the changes stay in config.yaml%s; the earlier description is %s"):format(also, kept) }
  end
  return is_private
end

---@param earlier jobrun.Status
---@param now jobrun.Status
---@return boolean
local function has_moved_on(earlier, now)
  return now.attempts ~= earlier.attempts or now.state == "succeeded" and earlier.state ~= "succeeded"
end

---@param run jobrun.Run
---@param request jobrun.Request
---@param locks integer[]
---@return jobrun.OpenDirectory
local function occupy(run, request, locks)
  local earlier = run.earlier
  if earlier and earlier.state == "running" then
    liveness.await_death(run.dir, earlier)
  end
  lock(run.dir, locks)
  -- The plan was made before the lock was taken.
  if earlier and has_moved_on(earlier, status_file.read(run.dir) or earlier) then
    user_error.raise("another jobrun has resumed %s meanwhile; look at it with `jobrun status`", run.dir)
  end
  local status = directory.origin_of(run, request) --[[@as jobrun.Status]]
  local is_private = directory.store_description(run, status, earlier and earlier.attempts)
  status.state, status.attempts, status.dir = "running", earlier and earlier.attempts or 0, fs.absolute(run.dir)
  status.name, status.seed = run.tree.fields.name.value, resolved.master_seed(run.tree)
  status.host, status.pid = system.host(), system.pid()
  status.slurm_restarts = status.slurm_job and math.tointeger(tonumber(os.getenv("SLURM_RESTART_COUNT")))
  status.started = status_file.timestamp()
  if earlier then
    if earlier.attempts ~= 0 and earlier.started then
      status.started = earlier.started
    end
    keep_replaced_args(status, earlier)
    -- Slurm may put the job back in its queue.
    status.queued = earlier.queued
    status.source, status.earlier_sources = earlier.source, earlier.earlier_sources
  end
  return { status = status, locks = locks, is_private = is_private }
end

---@param locks integer[]
function directory.unlock(locks)
  for _, fd in ipairs(locks) do
    net.close(fd)
  end
end

---A rank may have made a new folder of its name since, for a checkpoint.
---@param dir string One that was opened, and has had a status.
---@return boolean
function directory.was_deleted(dir)
  return fs.look(dir .. "/status.json") == false and fs.look(dir .. "/config.yaml") == false
end

---Removes what `open` wrote for a new run, which must never have started.
---@param run jobrun.Run
function directory.withdraw(run)
  os.remove(run.dir .. "/status.json")
  for _, name in ipairs(directory.files_of(run)) do
    os.remove(run.dir .. "/" .. name)
  end
  if fs.read(run.dir .. "/rank0.log", 0) == "" then
    os.remove(run.dir .. "/rank0.log")
  end
end

---@param run jobrun.Run
---@param request jobrun.Request
---@return jobrun.OpenDirectory
function directory.open(run, request)
  if not run.earlier then
    directory.check_free(run)
    claim(run.dir)
  end
  local locks = {}
  local opened, problem = user_error.catch(occupy, run, request, locks)
  if not opened then
    if not run.earlier then
      directory.withdraw(run)
    end
    directory.unlock(locks)
    user_error.raise("%s", problem)
  end
  return assert(opened)
end

return directory
