-- Looks into the Pythons of one attempt's ranks, and tells the coordinator when one has waited long in PyTorch.
local loop = require "jobrun.internal.loop"
local net = require "jobrun.internal.c.net"
local probes = require "jobrun.internal.agent.probe"
local process = require "jobrun.internal.c.process"
local python_frames = require "jobrun.internal.base.python_frames"
local system = require "jobrun.internal.c.system"
local torch_errors = require "jobrun.internal.report.torch_errors"

local inspector = {}

local LONGEST_WAIT_UNWARNED = 60
local SECONDS_BETWEEN_ALARMS = 2

---@class jobrun.Inspector
---@field private attempt jobrun.Attempt
---@field private all table<jobrun.Probe, true>
---@field private by_rank table<integer, jobrun.Probe[]> In the order of their starts.
---@field private has_warned table<jobrun.Probe, true> Of its present wait.
---@field private alarmed_at number
local Inspector = {}
Inspector.__index = Inspector

---A Python that only starts the trainer, as `accelerate launch` does, has a probe too. So has a trainer's early child.
---@param rank integer
---@return jobrun.Probe?
function Inspector:probe_of(rank)
  local first
  for _, probe in ipairs(self.by_rank[rank] or {}) do
    if probe.is_trainer then
      return probe
    elseif probe.fd then
      first = first or probe
    end
  end
  return first
end

---@private
---@param probe jobrun.Probe
---@param seconds number
function Inspector:take_wait(probe, seconds)
  local attempt = self.attempt
  local launch = attempt.work.launch
  local limit = launch.hang_timeout or 0
  local patience = math.min(LONGEST_WAIT_UNWARNED, launch.collective_timeout / 2, limit > 0 and limit / 2 or math.huge)
  seconds = math.min(seconds, attempt:unpaused_seconds())
  if limit > 0 and seconds >= limit and system.clock() - self.alarmed_at > SECONDS_BETWEEN_ALARMS then
    self.alarmed_at = system.clock()
    attempt.send { kind = "hung", limit = "hang_timeout" }
  elseif seconds >= patience and not self.has_warned[probe] then
    self.has_warned[probe] = true
    attempt.send { kind = "overdue" }
  end
end

---@private
---@param probe jobrun.Probe
---@param rank integer
function Inspector:add(probe, rank)
  local kept = {}
  for _, other in ipairs(self.by_rank[rank] or {}) do
    if other.fd or other.is_trainer then
      table.insert(kept, other)
    else
      self.all[other] = nil
    end
  end
  table.insert(kept, probe)
  self.by_rank[rank] = kept
end

---@param listener integer
function Inspector:accept(listener)
  local fd, _, code = net.accept(listener)
  if not fd then
    -- Out of descriptors, the loop would spin. Such a rank's state is unknown.
    return code ~= net.EAGAIN and loop.unwatch(listener)
  end
  local ends = net.ends(fd)
  if ends.peer_user ~= process.user() or (ends.peer_pid or 0) == 0 then
    return net.close(fd)
  end
  local probe = probes.new(fd, ends.peer_pid)
  self.all[probe] = true
  function probe.on_message(message)
    if message.kind == "hello" and self.attempt:rank(message.rank) then
      self:add(probe, message.rank)
    elseif message.occasion == "wait" then
      self.has_warned[probe] = nil
    elseif message.kind == "waiting" and self.attempt:is_running() then
      self:take_wait(probe, message.seconds)
    end
  end
end

---@param look jobrun.Look
---@return jobrun.TorchFacts
local function facts_in(look)
  local facts = { call = look.call, peer = look.peer, has_joined = look.has_joined, waited = look.waited }
  facts.sizes, facts.groups = look.sizes, look.groups
  return facts
end

---Also once the rank has ended.
---@param rank integer
---@return jobrun.TorchFacts? facts Nil if its Python is known not to have begun init_process_group.
---@return string[]? stack
function Inspector:findings(rank)
  local attempt, probe = self.attempt, self:probe_of(rank)
  if not probe then
    return {}
  end
  probe:receive()
  local look, stack = probe.fd and probe.answer, probe:stack()
  if not probe.is_trainer then
    return nil, stack
  end
  local gave_up = torch_errors.ends_wait(attempt.control:rank(rank).report or attempt.processes:stderr_tail(rank))
  if gave_up and probe.last_wait then
    look, stack = probe.last_wait, python_frames.without_jobrun(probe.last_wait.stack)
  end
  local facts = look and facts_in(look) or { is_mute = probe.has_thread }
  facts.gave_up = gave_up or nil
  if facts.waited then
    facts.waited = math.min(facts.waited, attempt:unpaused_seconds())
  end
  return facts, stack
end

function Inspector:close()
  for probe in pairs(self.all) do
    probe:receive()
    probe:close()
  end
end

---@param attempt jobrun.Attempt
---@return jobrun.Inspector
function inspector.new(attempt)
  local self = { attempt = attempt, all = {}, by_rank = {}, has_warned = {}, alarmed_at = -math.huge }
  return setmetatable(self, Inspector)
end

return inspector
