-- A supervisor's hold on its run, as other hosts see it: it keeps touching status.json. If it was silent for so long
-- that another jobrun has taken the run over, it gives way.
local loop = require "jobrun.internal.loop"
local fs = require "jobrun.internal.base.fs"
local log = require "jobrun.internal.base.log"
local status_file = require "jobrun.internal.rundir.status_file"
local supervisor = require "jobrun.internal.c.supervisor"
local text = require "jobrun.internal.base.text"
local user_error = require "jobrun.internal.base.user_error"

local lease = {}

---So many may be missed.
lease.BEATS = 5
lease.LONGEST_SECONDS = 60
local SHORTEST_SECONDS = 1

---@class jobrun.Lease
---@field lost? string Who has the run now.
---@field private status jobrun.Status
---@field package beat number
---@field private written? string
---@field private timer jobrun.Timer
---@field private has_warned? boolean
local Lease = {}
Lease.__index = Lease

---One thread beats for all.
---@type table<jobrun.Lease, {path: string, beat: number}>
local held = {}

---@return string? reason
local function start_heartbeat()
  local paths, seconds = {}, math.huge
  for _, own in pairs(held) do
    table.insert(paths, own.path)
    seconds = math.min(seconds, own.beat)
  end
  return select(2, supervisor.heartbeat(table.concat(paths, "\0"), seconds))
end

---@return string?
function lease.boot()
  return (fs.read("/proc/sys/kernel/random/boot_id") or ""):match("^%x+")
end

---@package
function Lease:check()
  local own = self.status
  if self.lost or not self.written or fs.read(own.dir .. "/status.json") == self.written then
    return
  end
  local found = user_error.catch(status_file.read, own.dir)
  if found and (found.host ~= own.host or found.boot ~= own.boot or found.pid ~= own.pid) then
    self.lost = ("a jobrun on %s has taken over %s, so this one has ended its ranks"):format(
      text.excerpt(tostring(found.host)),
      own.dir
    )
    loop.orphan()
  end
end

---The thread is started here, so a short run never has one; and started again after ranks were forked, or
---another run has come or gone.
---@package
function Lease:schedule()
  self.timer = loop.after(self.beat, function()
    local reason = start_heartbeat()
    if reason and not self.has_warned then
      self.has_warned = true
      log.warn("other hosts will take this run for dead: cannot start its heartbeat: %s", reason)
    end
    if supervisor.heartbeat_was_late() then
      for other in pairs(held) do
        other:check()
      end
    end
    self:schedule()
  end)
end

---@return string? problem
function Lease:write_status()
  self:check()
  if self.lost then
    return self.lost
  end
  local problem, written = status_file.write(self.status)
  self.written = written or self.written
  return problem
end

function Lease:__close()
  self.timer:cancel()
  held[self] = nil
  supervisor.heartbeat()
end

---@param status jobrun.Status
---@param timeout number
---@return jobrun.Lease
function lease.take(status, timeout)
  status.boot = lease.boot()
  status.heartbeat = math.min(math.max(timeout, SHORTEST_SECONDS), lease.LONGEST_SECONDS) / lease.BEATS
  local self = setmetatable({ status = status, beat = status.heartbeat }, Lease)
  held[self] = { path = status.dir .. "/status.json", beat = self.beat }
  supervisor.heartbeat()
  self:schedule()
  return self
end

return lease
