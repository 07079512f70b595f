-- One run on the leader, from its directory to its closing line. The coordinator decides all that lies between; this
-- does what that needs done on the disk.
local directory = require "jobrun.internal.rundir.directory"
local lazy = require "jobrun.internal.base.lazy"
local lease = require "jobrun.internal.rundir.lease"
local loop = require "jobrun.internal.loop"
local net = require "jobrun.internal.c.net"
local results = require "jobrun.internal.report.result"
local status_file = require "jobrun.internal.rundir.status_file"
local status_server = require "jobrun.internal.supervisor.status_server"
local supervisor = require "jobrun.internal.c.supervisor"
local system = require "jobrun.internal.c.system"
local text = require "jobrun.internal.base.text"
local user_error = require "jobrun.internal.base.user_error"
local work = require "jobrun.internal.agent.work"

local address = lazy "jobrun.internal.platform.address"
local agreement = lazy "jobrun.internal.supervisor.agreement"
local backend = lazy "jobrun.internal.rank.backend"
local drafts = lazy "jobrun.internal.base.drafts"
local finish = lazy "jobrun.internal.supervisor.finish"
local job_hooks = lazy "jobrun.internal.agent.job_hooks"
local leader_hooks = lazy "jobrun.internal.supervisor.leader_hooks"
local leftovers = lazy "jobrun.internal.rundir.leftovers"
local provenance = lazy "jobrun.internal.supervisor.provenance"
local resumption = lazy "jobrun.internal.plan.resumption"
local secret = lazy "jobrun.internal.wire.secret"
local yaml_writer = lazy "jobrun.internal.data.yaml_writer"

local led_runs = {}

local TONES = { succeeded = "good", failed = "bad", stopped = "warning" }
local MOST_DRAWS = 100

---@class jobrun.LedRun
---@field run jobrun.Run
---@field args string[]
---@field leader jobrun.Leader
---@field status jobrun.Status
---@field lease jobrun.Lease
---@field is_private boolean
---@field is_afresh boolean
---@field attempts_before integer Those of earlier starts.
---@field arrangement? jobrun.Arrangement Of the attempt that was prepared last, as is the next.
---@field probe? string
---@field port_claim? integer A descriptor.
---@field provenance? jobrun.Provenance Once its ranks have started.
local LedRun = {}
LedRun.__index = LedRun

---@param run jobrun.Run
---@param dir? string
---@return jobrun.Policy
function led_runs.policy_of(run, dir)
  local hooks = run.hooks.job or {}
  return {
    launch = run.launch,
    ranks = run.identity.ranks,
    has_collectives = run.traits.has_collectives,
    may_restart = run.may_restart,
    outlasts_losses = run.outlasts_losses,
    hooks = {
      prepares = (hooks.prepare or hooks.before_command) ~= nil,
      reads_lines = (hooks.on_output or hooks.on_metrics) ~= nil,
      decides = hooks.on_failure ~= nil,
    },
    told_world_size = run.told_world_size,
    dir = dir,
  }
end

---@return boolean
function LedRun:is_quiet()
  local share = self.leader.share
  return self.run.launch.quiet or share ~= nil and not share.is_shown
end

---@param start table
---@param arrangement jobrun.Arrangement
function LedRun:announce(start, arrangement)
  local run, size, device = self.run, text.count(arrangement.world_size, "rank"), ""
  if arrangement.nodes > 1 then
    size = size .. " on " .. text.count(arrangement.nodes, "node")
  end
  if run.traits.has_collectives then
    local name = backend.name(run.device, arrangement.uses_mpi, run.launch)
    device = ("device %s, back end %s, "):format(run.device, name)
  end
  local verb, name = start.resumed and "resuming" or "starting", text.excerpt(run.tree.fields.name.value)
  self.leader:say { ("%s %s: %s, %sin %s"):format(verb, name, size, device, text.excerpt(start.dir, 1000)) }
end

function LedRun:remove_probe()
  if self.probe then
    os.remove(self.probe)
  end
  self.probe = nil
end

---Adds what the other nodes need to ready their own directories.
---@param start table
function LedRun:add_for_followers(start)
  local run, status = self.run, self.status
  start.nonce, start.description, start.is_private = secret.draw(), yaml_writer.encode(run.tree), self.is_private
  start.args_text, start.replaced = agreement.args_text(status.args), agreement.replaced(run.tree, status)
  start.choices, start.probe = agreement.choices(run), drafts.path_for(status.dir .. "/disk")
  local _, reason = system.create_exclusively(start.probe)
  if reason then
    user_error.raise("cannot write in %s: %s", status.dir, reason)
  end
  self.probe = start.probe
end

---A port stays free until a rank takes it, so another run, of any jobrun, could draw it meanwhile. The claim is a
---Unix socket's name: holding the port itself would keep out a program that binds without SO_REUSEADDR.
---@return integer
function LedRun:draw_port()
  local port, claim = 0, nil
  for _ = 1, MOST_DRAWS do
    port = system.free_port() or 0
    claim = net.listen("@jobrun-port-" .. port)
    if claim then
      break
    end
  end
  self:give_port_back()
  self.port_claim = claim
  return port
end

function LedRun:give_port_back()
  if self.port_claim then
    net.close(self.port_claim)
  end
  self.port_claim = nil
end

---In an elastic job, what depends on ${run:world_size} is worked out again.
---@param world_size integer
function LedRun:follow_world_size(world_size)
  local told = self.run.identity.least and self.run.record.inputs["run:world_size"]
  if told and told.value ~= world_size then
    self:revise({}, world_size)
  end
end

---Readies the run directory for an attempt. A failure is a user error.
---@param order {restarts: integer, arrangement: jobrun.Arrangement}
---@return table start What the coordinator doesn't know of a jobrun.Start.
function LedRun:prepare(order)
  self:follow_world_size(order.arrangement.world_size)
  local run, status, is_first = self.run, self.status, order.restarts == 0
  self:remove_probe()
  self.arrangement = order.arrangement
  status.attempts, status.world_size = self.attempts_before + order.restarts + 1, order.arrangement.world_size
  local problem = self.lease:write_status()
  if problem then
    user_error.raise("%s", problem)
  end
  local start = { run = run.number, dir = status.dir, resumed = status.attempts > 1, device = run.device, nonce = "" }
  start.port = is_first and run.master_port or self:draw_port()
  start.is_afresh = is_first and self.is_afresh
  if (is_first or run.identity.least) and not self:is_quiet() then
    self:announce(start, order.arrangement)
  end
  if start.resumed then
    leftovers.tidy(status.dir, run.traits)
  end
  if self.leader.rendezvous then
    self:add_for_followers(start)
  end
  return start
end

---@return jobrun.Wiring
function LedRun:wiring()
  local arrangement, rendezvous = assert(self.arrangement), self.leader.rendezvous
  local wiring = { leader_address = arrangement.leader_address }
  if rendezvous then
    wiring.token, wiring.rank_listeners = rendezvous.token, rendezvous.rank_listeners
  end
  if arrangement.nodes > 1 then
    wiring.interface = address.interface_of(arrangement.leader_address)
  end
  return wiring
end

---The later attempts get a new plan, which is stored as a resume's is.
---@param changes jobrun.OptChange[]
---@param world_size? integer
---@return jobrun.Policy
function LedRun:revise(changes, world_size)
  local revised = resumption.revise(self.run, self.status.dir, changes, world_size)
  self.is_private = directory.store_description(revised, self.status, self.status.attempts)
  self.run = revised
  return led_runs.policy_of(revised, self.status.dir)
end

---@return jobrun.Conclusion
function LedRun:run_attempts()
  -- Before the status says that this start has happened.
  if self.is_afresh then
    local _, problem = user_error.catch(leftovers.set_checkpoints_aside, self.status.dir)
    if problem then
      return { result = results.without_culprit("failed", 1, "node", problem), lacks_agents = false }
    end
  end
  local hooks = self.run.hooks.job and job_hooks.new(self.run.hooks.job, self.status.dir, true, self.leader.children)
  local _ <close> = hooks and leader_hooks(self.leader, hooks, function(changes)
    return self:revise(changes)
  end)
  -- This comes after the agent has obeyed, so the ranks don't wait for it.
  local _ <close> = self.leader:subscribe("start", function()
    self.provenance = self.provenance or provenance.record(self.run, self.status, self.lease, self.leader)
  end)
  local function prepare(order)
    return user_error.catch(self.prepare, self, order)
  end
  local function work_for(start)
    return work.of_run(self.run, start, 0, self:wiring(), self.args, hooks)
  end
  local conclusion = self.leader:run(led_runs.policy_of(self.run, self.status.dir), prepare, work_for)
  self:remove_probe()
  self:give_port_back()
  return conclusion
end

---@param result jobrun.Result
---@return jobrun.Result result Another, if it could not be stored.
function LedRun:store(result)
  status_file.conclude(self.status, result)
  local problem = self.lease:write_status()
  if problem and (result.state == "succeeded" or self.lease.lost) then
    return results.without_culprit("failed", 1, "node", problem)
  elseif problem and result.lines[1] ~= problem then
    table.insert(result.lines, 1, problem)
  end
  return result
end

---@param result jobrun.Result
function LedRun:add_closing_lines(result)
  local line = ("%s after %s"):format(result.state, text.elapsed(self.status.seconds))
  if result.log then
    line = line .. "; its log: " .. result.log
  end
  if result.state ~= "succeeded" or not self:is_quiet() then
    table.insert(result.lines, line)
  end
  local advises_resume = self.run.advises_resume and #self.run.combination == 0
  if result.state == "stopped" and advises_resume and not loop.is_orphaned() then
    table.insert(result.lines, "to go on: " .. resumption.command_for(self.run, self.status.dir))
  end
end

---In a task.
---@param run jobrun.Run
---@param leader jobrun.Leader
---@return jobrun.Conclusion
function led_runs.lead(run, leader)
  local began, request = system.clock(), run.description.request
  local opened = directory.open(run, request)
  local status = opened.status
  local server <close> = status_server.open(leader)
  status.socket = server.name
  supervisor.note("dir", status.dir)
  local held <close> = lease.take(status, run.launch.heartbeat_timeout)
  local self = setmetatable({ run = run, args = request.args, leader = leader, status = status, lease = held }, LedRun)
  self.is_private, self.is_afresh, self.attempts_before = opened.is_private, run.is_afresh, status.attempts

  local conclusion = self:run_attempts()
  local result = conclusion.result
  status.seconds = math.floor((system.clock() - began) * 1000 + 0.5) / 1000
  if result.state == "succeeded" and directory.was_deleted(status.dir) then
    local message = ("the run directory %s was deleted while the job ran, with its logs"):format(status.dir)
    result = results.without_culprit("failed", 1, "node", message)
  end
  local finishes = run.hooks.finish and not loop.is_orphaned()
  if finishes or self.provenance and self.provenance:is_pending() then
    -- It is stored again below, and a failure is reported then.
    status_file.conclude(status, result)
    held:write_status()
  end
  if self.provenance then
    self.provenance:conclude()
  end
  if finishes then
    result = finish(self.run, status, result, leader)
  end
  result = self:store(result)
  directory.unlock(opened.locks)
  self:add_closing_lines(result)
  leader:say(result.lines, TONES[result.state])
  if leader.rendezvous then
    leader:tell_followers { kind = "result", lines = result.lines, status = status_file.text(status) }
  end
  return { result = result, lacks_agents = conclusion.lacks_agents }
end

return led_runs
