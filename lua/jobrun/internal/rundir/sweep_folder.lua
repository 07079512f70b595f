-- A sweep on disk. Its file says which runs it has, and each run's own status.json how far that has got, so there is
-- no second record that a kill could leave behind the first.
local drafts = require "jobrun.internal.base.drafts"
local fs = require "jobrun.internal.base.fs"
local lazy = require "jobrun.internal.base.lazy"
local status_file = require "jobrun.internal.rundir.status_file"
local sweep_file = require "jobrun.internal.rundir.sweep_file"
local system = require "jobrun.internal.c.system"
local user_error = require "jobrun.internal.base.user_error"

local liveness = lazy "jobrun.internal.rundir.liveness"

local sweep_folder = {}

local WRITTEN_BEFORE_A_START = { ["config.yaml"] = true, ["config.templates.yaml"] = true, ["config.json"] = true }

---@class jobrun.SweepEntry
---@field number integer
---@field dir string
---@field keys string[] The swept ones.
---@field values string[]
---@field status? jobrun.Status Absent if it has none that can be read.
---@field progress? {state: string, exit_code: integer?} Where this process knows better than `status`.
---@field stored? jobrun.StoredRun With the next, for a run that is listed in a file.
---@field origin? jobrun.Origin

---@class jobrun.Sweep
---@field folder string
---@field paths string[] Its files. Without any, only the runs that have folders are known.
---@field entries jobrun.SweepEntry[]

---@param dir string
---@return jobrun.Status?
local function status_of(dir)
  return (user_error.catch(liveness.status_of, dir))
end

---@param sweep jobrun.Sweep
---@param stored jobrun.StoredSweep
---@param by_dir table<string, jobrun.SweepEntry>
local function add_listed(sweep, stored, by_dir)
  for _, run in ipairs(stored.runs) do
    local dir = fs.join(sweep.folder, run.dir)
    if not by_dir[dir] then
      by_dir[dir] = { number = #sweep.entries + 1, dir = dir, keys = {}, values = {}, status = status_of(dir) }
      table.insert(sweep.entries, by_dir[dir])
    end
    local entry = by_dir[dir]
    entry.keys, entry.values, entry.stored, entry.origin = stored.keys, run.values, run, stored.origin
  end
end

---Runs that no file lists are known by the names of their folders.
---@param sweep jobrun.Sweep
---@param by_dir table<string, jobrun.SweepEntry>
local function add_unlisted(sweep, by_dir)
  local names = fs.list(sweep.folder) or {}
  table.sort(names)
  for _, name in ipairs(names) do
    local dir, digits, label = fs.join(sweep.folder, name), name:match("^(%d+)%-(.*=.*)$")
    local own = math.tointeger(tonumber(digits))
    if own and not by_dir[dir] and fs.kind(dir .. "/config.yaml") then
      local last = sweep.entries[#sweep.entries]
      local number = math.max(own, last and last.number + 1 or 1)
      local entry = { number = number, dir = dir, keys = { "settings" }, values = { label }, status = status_of(dir) }
      table.insert(sweep.entries, entry)
    end
  end
end

---@param folder string
---@param paths? string[] The files to read; by default all.
---@return jobrun.Sweep? sweep Nil if the folder holds none.
function sweep_folder.read(folder, paths)
  local sweep, by_dir = { folder = folder, paths = paths or sweep_file.paths(folder), entries = {} }, {}
  for _, path in ipairs(sweep.paths) do
    local stored = sweep_file.read(path)
    if stored then
      add_listed(sweep, stored, by_dir)
    end
  end
  add_unlisted(sweep, by_dir)
  if #sweep.entries == 0 then
    return nil
  end
  return sweep
end

---@param entry jobrun.SweepEntry
---@return boolean
function sweep_folder.has_succeeded(entry)
  return entry.status ~= nil and entry.status.state == "succeeded"
end

---status.json is stored before any rank starts, so a kill may leave a folder with only what comes before it.
---@param dir string
---@return boolean
function sweep_folder.has_begun(dir)
  local names, reason = fs.list(dir)
  for _, name in ipairs(names or user_error.raise("cannot read %s: %s", dir, reason)) do
    local is_empty_log = name == "rank0.log" and fs.read(dir .. "/" .. name, 0) == ""
    if not (WRITTEN_BEFORE_A_START[name] or is_empty_log or drafts.is_draft(name)) then
      return true
    end
  end
  return false
end

---Keeps other jobruns from the sweep for as long as this process lives. Where a disk doesn't show another host's
---locks, each run's own directory still lets only one of them have it.
---@param sweep jobrun.Sweep
function sweep_folder.lock(sweep)
  for _, path in ipairs(sweep.paths) do
    local fd, reason = system.lock(path)
    if fd == false then
      user_error.raise("the sweep in %s is still running; look at it with `jobrun status`", sweep.folder)
    elseif not fd then
      user_error.raise("cannot write in the sweep's folder %s: %s", sweep.folder, reason)
    end
  end
end

---@param dir string
---@return jobrun.Status? status If it has succeeded by now.
function sweep_folder.success_of(dir)
  local status = user_error.catch(status_file.read, dir)
  if status and status.state == "succeeded" then
    return status
  end
  return nil
end

return sweep_folder
