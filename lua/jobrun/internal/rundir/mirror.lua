-- The run directory on a node that doesn't see node 0's disk: a folder of the same path, with node 0's values.
local directory = require "jobrun.internal.rundir.directory"
local fs = require "jobrun.internal.base.fs"
local lazy = require "jobrun.internal.base.lazy"
local leftovers = require "jobrun.internal.rundir.leftovers"
local log = require "jobrun.internal.base.log"
local stored_description = require "jobrun.internal.rundir.stored_description"
local system = require "jobrun.internal.c.system"
local user_error = require "jobrun.internal.base.user_error"

local steps = lazy "jobrun.internal.checkpoint.steps"

local mirror = {}

---Node 0 has made the probe on its disk. Making it is the one question that no cache answers.
---@param start jobrun.Start
---@return boolean keeps_copy The disk is another, and this supervisor is the first on it.
local function claim_disk(start)
  local done, reason, code = fs.claim(start.probe)
  if not done and code ~= system.EEXIST then
    user_error.raise("cannot write in %s: %s", start.dir, reason)
  end
  return done or false
end

---@param run jobrun.Run
---@param dir string
local function check_is_jobruns(run, dir)
  if stored_description.origin(dir) then
    return
  end
  for _, name in ipairs(directory.files_of(run)) do
    -- Looked at again, since another supervisor on this disk may just have written both.
    if fs.exists(dir .. "/" .. name, true) and not stored_description.origin(dir) then
      user_error.raise("%s holds a %s that is not jobrun's", dir, name)
    end
  end
end

---@param run jobrun.Run
---@param start jobrun.Start
local function store(run, start)
  check_is_jobruns(run, start.dir)
  stored_description.write {
    dir = start.dir,
    tree = run.tree,
    origin = directory.origin_of(run, run.description.request),
    templates = run.templates,
    for_programs = run.traits.reads_config_json and run.shown or nil,
    is_private = start.is_private or run.is_private,
    attempts = 1,
  }
  -- Node 0 sends the new one at the end.
  local _, reason, code = fs.remove(start.dir .. "/status.json")
  if code and not fs.means_absent(code) then
    user_error.raise("cannot remove %s/status.json: %s", start.dir, reason)
  end
end

---Also on a shared disk, where this node's cache may still hold the file of an earlier start.
---@param run jobrun.Run
---@param start jobrun.Start
local function check_values_for_programs(run, start)
  local path, wanted = start.dir .. "/config.json", stored_description.json(run.shown)
  if fs.read(path) == wanted then
    return
  end
  local _, problem = user_error.catch(check_is_jobruns, run, start.dir)
  problem = problem or select(2, fs.replace(path, wanted, start.is_private))
  if problem and fs.read(path) ~= wanted and fs.exists(path) then
    user_error.raise("JOBRUN_CONFIG would have other values than node 0's: cannot write %s: %s", path, problem)
  end
end

---They are left of a run whose node 0 was replaced, or was another machine.
---@param dir string
local function check_has_no_checkpoints(dir)
  local root = dir .. "/checkpoints"
  local has_parts = false
  for _, step in ipairs(steps.list(root).numbers) do
    for _, name in ipairs(fs.list(root .. "/" .. steps.name(step)) or {}) do
      has_parts = has_parts or name == steps.SHARED or name:find("^rank%d+%.safetensors$") ~= nil
    end
  end
  if has_parts or steps.was_ever_saved(root) then
    user_error.raise("%s holds the checkpoints of another run; move that folder away, or give another --dir", dir)
  end
end

---Refuses if the ranks would get other values than node 0's, or harm another run.
---@param run jobrun.Run With node 0's values.
---@param start jobrun.Start
---@param probes string[] What this supervisor must remove, once no other can be about to claim the disk.
---@return boolean keeps_copy
function mirror.update(run, start, probes)
  local keeps_copy, problem = user_error.catch(claim_disk, start)
  if keeps_copy then
    table.insert(probes, start.probe)
    if not start.resumed then
      check_has_no_checkpoints(start.dir)
    end
    problem = select(2, user_error.catch(store, run, start))
    if start.resumed then
      leftovers.tidy(start.dir, run.traits, start.probe)
    end
    if start.is_afresh then
      leftovers.set_checkpoints_aside(start.dir)
    end
  end
  if run.traits.reads_config_json then
    check_values_for_programs(run, start)
  end
  if problem then
    log.warn("this node has no copy of the run's description: %s", problem)
  end
  return keeps_copy == true and not problem
end

---@param dir string
---@param content string Node 0's status.json.
function mirror.write_status(dir, content)
  local _, reason = fs.replace(dir .. "/status.json", content)
  if reason then
    log.warn("cannot write %s/status.json: %s", dir, reason)
  end
end

return mirror
