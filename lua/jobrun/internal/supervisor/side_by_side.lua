-- `launch.parallel`: several of a sweep's runs at once. Each is a task, with a coordinator and an agent of its own.
local allocator = require "jobrun.internal.supervisor.allocator"
local cpus = require "jobrun.internal.platform.cpus"
local demands = require "jobrun.internal.plan.demands"
local descriptors = require "jobrun.internal.agent.descriptors"
local gpu_count = require "jobrun.internal.platform.gpu_count"
local leaders = require "jobrun.internal.supervisor.leader"
local live_table = require "jobrun.internal.supervisor.live_table"
local log = require "jobrun.internal.base.log"
local loop = require "jobrun.internal.loop"
local supervisor = require "jobrun.internal.c.supervisor"
local system = require "jobrun.internal.c.system"
local user_error = require "jobrun.internal.base.user_error"

local side_by_side = {}

local SIGNALS = supervisor.signals

---@class jobrun.SideBySide
---@field sweep jobrun.LedSweep
---@field runs jobrun.Run[]
---@field sharing jobrun.Sharing
---@field allocator jobrun.Allocator
---@field children table<integer, true> As in jobrun.AgentSetup.
---@field leaders table<jobrun.Leader, true> Of the runs that are going.
---@field table? jobrun.LiveTable
---@field received table<integer, true> The signals that jobrun itself has had.
---@field stop_signal? integer
---@field is_suspended? boolean
---@field has_news? boolean Another run may be able to start.
local SideBySide = {}
SideBySide.__index = SideBySide

---Outside the loop, since it forks to count the GPUs. Refuses what can't be done.
---@param runs jobrun.Run[]
---@return jobrun.Sharing
function side_by_side.plan(runs)
  local machine, may_use_gpus = { gpus = {}, cpus = cpus.in_order(), cores = system.cores() }, false
  for _, run in ipairs(runs) do
    may_use_gpus = may_use_gpus or demands.may_use_gpus(run)
  end
  if may_use_gpus then
    machine.gpus = gpu_count.names()
  end
  local sharing = demands.of(runs, machine)
  local problem = descriptors.check(sharing.most_ranks, 0, sharing.limit)
  if problem then
    user_error.raise("%s, or lower launch.parallel", problem)
  end
  return sharing
end

---@param grant jobrun.Grant
---@return jobrun.Share
function SideBySide:share_of(grant)
  local run = self.runs[grant.index]
  ---@type jobrun.Share
  local share = {
    name = "run " .. run.number,
    cores = math.max(math.floor(math.min(self.sharing.cores_per_rank * run.identity.ranks, system.cores())), 1),
    is_shown = not self.table,
  }
  if grant.pool == "gpus" then
    share.gpus = table.concat(grant.units, ",")
    return share
  end
  -- Else a program would take the first GPU, in every run.
  if gpu_count.is_worthwhile() then
    share.gpus = ""
  end
  if grant.units[1] then
    share.cpus, share.cores = grant.units, math.min(share.cores, #grant.units)
  end
  return share
end

---A run may hear `launch.stop_signal` that the others, and the queue, have missed.
---@param signal integer
function SideBySide:stop_all(signal)
  self.stop_signal = signal
  for leader in pairs(self.leaders) do
    if not leader:stop_signal() then
      leader:feed { kind = "stop", origin = 0, signal = signal }
    end
  end
end

---@param grant jobrun.Grant
function SideBySide:start(grant)
  local run, share = self.runs[grant.index], self:share_of(grant)
  local entry = self.sweep.entries[run.number]
  -- Made before the task's first turn, so that it misses no signal.
  local own_leader = leaders.alone(self.children, share)
  self.leaders[own_leader] = true
  if self.table then
    self.table:add(entry, share)
  end
  loop.start_task(function()
    local leader <close> = own_leader
    self.sweep:lead_one(run, leader)
    self.leaders[leader], self.has_news = nil, true
    self.allocator:give_back(grant, not leader:is_idle())
    if self.table then
      self.table:note_end(entry)
    end
    -- One that only its own ranks were sent stops no other run.
    local signal = leader:stop_signal()
    if signal and self.received[signal] and not self.stop_signal then
      self:stop_all(signal)
    end
  end)
end

---@param event jobrun.ProcessEvent
function SideBySide:take_signal(event)
  self.received[event.number], self.has_news = true, true
  if event.number == SIGNALS.TSTP or event.number == SIGNALS.CONT then
    self.is_suspended = event.number == SIGNALS.TSTP
  end
  if self.table and self.is_suspended then
    supervisor.footer(nil)
  end
end

---In a task.
function SideBySide:run_all()
  while true do
    self.has_news = false
    -- It takes in the signals that have come. Meanwhile a run may end, and set the stop signal.
    local signal = loop.pause(0)
    self.stop_signal = self.stop_signal or signal
    local grant = not self.stop_signal and not self.is_suspended and self.allocator:take()
    if grant then
      self:start(grant)
    elseif self.allocator.running == 0 and (self.stop_signal or not self.is_suspended) then
      return
    else
      loop.wait_until(function()
        return self.has_news
      end)
    end
  end
end

---In a task.
---@param sweep jobrun.LedSweep
---@param runs jobrun.Run[]
---@param sharing jobrun.Sharing
---@param children table<integer, true>
---@return boolean is_cut_short By ranks that could not be ended.
---@return integer? stop_signal
function side_by_side.run(sweep, runs, sharing, children)
  if sharing.warning then
    log.warn("%s", sharing.warning)
  end
  local self = setmetatable({ sweep = sweep, runs = runs, sharing = sharing, children = children }, SideBySide)
  self.allocator = allocator.new(sharing.pools, sharing.demands, sharing.limit)
  self.leaders, self.received = {}, {}
  if live_table.is_possible() and not runs[1].launch.quiet then
    self.table = live_table.open(sweep.stored.entries)
  end
  local _ <close> = self.table
  local _ <close> = loop.subscribe("signal", function(event)
    self:take_signal(event)
  end)
  self:run_all()
  return self.allocator.waiting > 0 and not self.stop_signal, self.stop_signal
end

return side_by_side
