-- Whether another supervisor still has a run. A lock that is held proves so. One that is free proves nothing of
-- another host, whose locks some network disks don't show; so a supervisor also keeps touching status.json.
local loop = require "jobrun.internal.loop"
local fs = require "jobrun.internal.base.fs"
local lazy = require "jobrun.internal.base.lazy"
local lease = require "jobrun.internal.rundir.lease"
local log = require "jobrun.internal.base.log"
local net = require "jobrun.internal.c.net"
local status_file = require "jobrun.internal.rundir.status_file"
local system = require "jobrun.internal.c.system"
local text = require "jobrun.internal.base.text"
local user_error = require "jobrun.internal.base.user_error"

local slurm_queue = lazy "jobrun.internal.platform.slurm_queue"

local liveness = {}

local DEFAULT_BEAT_SECONDS = 3
-- Also when the last sign is old, since the clocks may disagree.
local LEAST_BEATS_WATCHED = 2
local POLL_SECONDS = 0.1

---The lock is on a file that every run has and none replaces; and, since logs get deleted, on the folder.
---@param dir string
---@return boolean
local function is_locked(dir)
  return system.lock(dir .. "/rank0.log", true) == false or system.lock(dir, true) == false
end

---@param status jobrun.Status
---@return integer? fd
function liveness.connect(status)
  if type(status.socket) == "string" and status.socket:find("^@jobrun%-status%-%x+$") then
    return (net.connect(status.socket))
  end
end

---@param status jobrun.Status
---@return boolean
local function was_requeued(status)
  return status.slurm_job ~= nil
    and status.slurm_job == os.getenv("SLURM_JOB_ID")
    and (tonumber(os.getenv("SLURM_RESTART_COUNT")) or 0) > (tonumber(status.slurm_restarts) or 0)
end

---@param dir string
---@param status jobrun.Status It says "running".
---@return boolean? is_live Nil where only the heartbeat can tell.
local function proof(dir, status)
  if is_locked(dir) then
    return true
  elseif status.host == system.host() and (not status.boot or status.boot == lease.boot()) then
    -- A copy of a live run names the original's socket.
    if status.dir ~= fs.absolute(dir) then
      return false
    end
    local fd = liveness.connect(status)
    if fd then
      net.close(fd)
    end
    return fd ~= nil
  elseif was_requeued(status) then
    return false
  end
end

---@param dir string
---@return number time
local function last_sign(dir)
  local latest = 0
  for _, name in ipairs { "status.json", "rank0.log", "metrics.jsonl" } do
    local info, reason, code = system.info(dir .. "/" .. name)
    if not info and not fs.means_absent(code) then
      user_error.raise("cannot read %s/%s: %s", dir, name, reason)
    end
    latest = math.max(latest, info and info.modified or 0)
  end
  return latest
end

---@param status jobrun.Status
---@return number? seconds
local function beat_of(status)
  if type(status.heartbeat) == "number" then
    return math.min(status.heartbeat, lease.LONGEST_SECONDS / lease.BEATS)
  end
end

---@param dir string
---@param status jobrun.Status It says "running".
---@return boolean has_died
---@return number? silence Seconds since its last sign of life, where that is all that is known.
function liveness.has_died(dir, status)
  local is_live = proof(dir, status)
  if is_live ~= nil then
    return not is_live
  end
  local silence, beat = math.max(0, system.time() - last_sign(dir)), beat_of(status)
  return beat ~= nil and silence > lease.BEATS * beat, silence
end

---@param status jobrun.Status
---@return boolean? is_queued Nil if Slurm can't be asked.
function liveness.is_queued(status)
  local queued, dir = status.queued, tostring(status.dir)
  if type(queued) ~= "table" and status.state ~= "submitted" then
    return false
  elseif type(queued) ~= "table" then
    queued = { script = (status.number and fs.split(dir) or dir) .. "/job.sbatch", task = status.number }
  end
  return slurm_queue.has(queued)
end

---As `status_file.read`, with the state `died`. Refuses a file that is damaged.
---@param dir string
---@return jobrun.Status? status
---@return number? silence Seconds since another host's last sign of life.
function liveness.status_of(dir)
  local status, fault = status_file.read(dir)
  if fault == "damaged" then
    user_error.raise("%s/status.json is damaged; `jobrun resume` goes on with the run, and writes a new one", dir)
  end
  if status and status.state == "submitted" and liveness.is_queued(status) == false then
    -- Read again: its job may have come and gone in between.
    status = status_file.read(dir) or status
    if status.state == "submitted" then
      status.state, status.was_dropped = "died", true
    end
  end
  if not status or status.state ~= "running" then
    return status
  end
  local has_died, silence = liveness.has_died(dir, status)
  if has_died then
    -- Read again: it may have ended and let go of its lock in between, or have been resumed.
    local judged = status
    status = status_file.read(dir) or status
    if status.state == "running" and status.pid == judged.pid and status.host == judged.host then
      status.state = "died"
    end
  end
  return status, silence
end

---In a task. Refuses a run that is still going.
---@param dir string
---@param status jobrun.Status It says "running".
function liveness.await_death(dir, status)
  local is_live, host = proof(dir, status), text.excerpt(tostring(status.host))
  if is_live == nil then
    local sign, beat = last_sign(dir), beat_of(status) or DEFAULT_BEAT_SECONDS
    local silence = math.max(0, system.time() - sign)
    local seconds = math.max(LEAST_BEATS_WATCHED * beat, lease.BEATS * beat - silence)
    local deadline = system.clock() + seconds
    log.say { ("the run may still be going on %s; watching it for up to %s"):format(host, text.elapsed(seconds)) }
    repeat
      if loop.pause(POLL_SECONDS) then
        user_error.raise("asked to stop while watching %s", dir)
      end
      is_live = last_sign(dir) ~= sign
    until is_live or system.clock() > deadline
    if not is_live and not beat_of(status) then
      log.warn(
        "the run has written nothing, and its jobrun keeps no heartbeat; make sure that it is gone from %s",
        host
      )
    end
  end
  if is_live then
    user_error.raise("%s belongs to a job that is still running on %s", dir, host)
  end
end

return liveness
