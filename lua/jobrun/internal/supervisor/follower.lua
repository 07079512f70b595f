-- Any other supervisor of a job: joins the leader, and gives the coordinator's orders to its own agent.
local address = require "jobrun.internal.platform.address"
local agent = require "jobrun.internal.agent"
local agreement = require "jobrun.internal.supervisor.agreement"
local fs = require "jobrun.internal.base.fs"
local join = require "jobrun.internal.rendezvous.join"
local layout = require "jobrun.internal.plan.layout"
local lazy = require "jobrun.internal.base.lazy"
local log = require "jobrun.internal.base.log"
local loop = require "jobrun.internal.loop"
local mirror = require "jobrun.internal.rundir.mirror"
local rank_command = require "jobrun.internal.plan.rank_command"
local ssh_node = require "jobrun.internal.platform.ssh_node"
local user_error = require "jobrun.internal.base.user_error"
local work = require "jobrun.internal.agent.work"
local yaml_reader = require "jobrun.internal.data.yaml_reader"

local job_hooks = lazy "jobrun.internal.agent.job_hooks"
local stored_sweep = lazy "jobrun.internal.plan.stored_sweep"

local follower = {}

local SHORTEST_HEARTBEAT_TIMEOUT = 0.05
local SECONDS_TO_WAIT_AS_ORPHAN = 2

---A follower, for as long as one link to the leader lasts.
---@class jobrun.Follower
---@field runs jobrun.Run[] As this node planned them.
---@field by_number table<integer, jobrun.Run>
---@field rendezvous jobrun.Rendezvous
---@field joined jobrun.Joined
---@field agent jobrun.Agent
---@field shows_reports boolean It has a terminal of its own.
---@field current? jobrun.Run With the leader's values.
---@field run_number? integer That one's.
---@field is_spare? boolean
---@field copy? string The run directory, if this node keeps a copy of node 0's.
---@field job_hooks? jobrun.JobHooksHandle
---@field probes string[]
---@field exit_code? integer From the leader's farewell.
---@field is_cut_off? boolean
local Follower = {}
Follower.__index = Follower

---@return jobrun.Wiring
function Follower:wiring()
  local ends = self.joined.ends
  local wiring = { leader_address = "127.0.0.1", token = self.joined.token }
  wiring.rank_listeners = self.rendezvous.rank_listeners
  if ends.peer_address then
    wiring.leader_address, wiring.interface = ends.peer_address, address.interface_of(ends.address)
  end
  return wiring
end

---Each run has a process of its own for them.
---@param run jobrun.Run
---@param start jobrun.Start
---@return jobrun.JobHooksHandle?
function Follower:job_hooks_for(run, start)
  local hooks = run.hooks.job or {}
  if start.run ~= self.run_number then
    self:close_job_hooks()
  end
  if not self.job_hooks and (hooks.prepare or hooks.before_command) then
    self.job_hooks = job_hooks.new(hooks, start.dir, false, self.rendezvous.children)
  end
  return self.job_hooks
end

function Follower:close_job_hooks()
  if self.job_hooks then
    self.job_hooks:close()
  end
  self.job_hooks = nil
end

---So that `resume` finds the runs that never started, also on a disk of this node's own.
---@param start jobrun.Start
function Follower:copy_sweep(start)
  local first, folder = self.runs[1], fs.split(start.dir)
  if #first.combination == 0 or first.description.request.sweep or fs.kind(folder .. "/sweep.json") then
    return
  end
  local _, problem = user_error.catch(stored_sweep.create, self.runs, first.description.request, folder)
  if problem then
    log.warn("this node has no copy of the sweep: %s", problem)
  end
end

---Takes the leader's values for the run, and readies this node's disk.
---@param start jobrun.Start
---@return jobrun.Work
function Follower:work_for(start)
  local place = assert(layout.place_of(start.layout, self.joined.index))
  local own, entry = self.by_number[start.run], start.layout[place + 1]
  if not own or entry.ranks < 1 or entry.ranks > self.rendezvous.hello.ranks then
    user_error.raise("its sweep or its ranks differ from node 0's; start every node with the same job")
  end
  local theirs = yaml_reader.read(start.description, { name = "node 0", layer = 0, is_data = true }, function() end)
  local facts = { dir = start.dir, world_size = layout.assignment(start.layout, place).world_size }
  local run = rank_command.adopt(own, theirs.keys and theirs or own.tree, facts)
  self.current, self.copy = run, nil
  for _, warning in ipairs(agreement.check(own, run, start)) do
    if (self.shows_reports or ssh_node.place) and start.run ~= self.run_number then
      log.warn("%s", warning)
    end
  end
  if mirror.update(run, start, self.probes) then
    self.copy = start.dir
    self:copy_sweep(start)
  end
  local hooks = self:job_hooks_for(run, start)
  self.run_number = start.run
  return work.of_run(run, start, place, self:wiring(), own.description.request.args, hooks)
end

function Follower:remove_probes()
  for _, probe in ipairs(self.probes) do
    os.remove(probe)
  end
  self.probes = {}
end

---@param lines string[]
---@param tone? "bad"
function Follower:show(lines, tone)
  if self.shows_reports then
    log.say(lines, tone)
  end
end

---@param message table The leader's.
function Follower:take(message)
  if message.kind == "farewell" then
    self:show({ message.reason }, "bad")
    self.exit_code = message.code
    ssh_node.tell { kind = "dismissed" }
  elseif message.kind == "waiting" then
    self:show { message.line }
  elseif message.kind == "result" then
    self:remove_probes()
    self:show(message.lines)
    if message.status and self.copy then
      mirror.write_status(self.copy, message.status)
      self.copy = nil
    end
  elseif message.kind == "start" and not layout.place_of(message.layout, self.joined.index) then
    self:show { not self.is_spare and "this node is a spare" or nil }
    self.is_spare = true
  else
    self.agent:obey(message)
  end
end

---Returns once no rank runs here, and nothing more will come from the leader.
function Follower:serve()
  local link = self.joined.link
  -- In order, and outside this task.
  function link.on_message(message)
    loop.after(0, function()
      self:take(message)
    end)
  end
  function link.on_close()
    loop.after(0, function()
      self.is_cut_off = true
      self.agent:obey { kind = "end" }
    end)
  end
  for _, message in ipairs(self.joined.inbox) do
    link.on_message(message)
  end
  if not link.fd then
    link.on_close ""
  end
  link:keep_alive(math.max(self.joined.heartbeat_timeout, SHORTEST_HEARTBEAT_TIMEOUT))
  if loop.stop_signal() and not loop.is_orphaned() then
    self.agent:request_stop(assert(loop.stop_signal()))
  end
  loop.wait_until(function()
    local is_over = self.exit_code or self.is_cut_off or loop.is_orphaned() or self.agent.is_impatient
    return is_over and not self.agent:is_in_attempt()
  end)
  -- An orphan lets the leader close the link, so that it can be told from a supervisor that was killed too.
  if loop.is_orphaned() then
    loop.wait_until(function()
      return self.is_cut_off
    end, SECONDS_TO_WAIT_AS_ORPHAN)
  end
  link:close()
  self:remove_probes()
  local hooks = self.job_hooks
  self:close_job_hooks()
  loop.wait_until(function()
    return not hooks or hooks:is_closed()
  end)
end

---@param runs jobrun.Run[]
---@param rendezvous jobrun.Rendezvous
---@param joined jobrun.Joined
---@return jobrun.Follower
local function new(runs, rendezvous, joined)
  local self = setmetatable({ runs = runs, rendezvous = rendezvous, joined = joined, probes = {} }, Follower)
  self.by_number = {}
  for _, run in ipairs(runs) do
    self.by_number[run.number] = run
  end
  self.shows_reports = not (runs[1].identity.attachment or ssh_node.place)
  self.agent = agent.new {
    index = joined.index,
    children = rendezvous.children,
    send = function(message)
      joined.link:send(message)
    end,
    work_for = function(start)
      return self:work_for(start)
    end,
  }
  return self
end

---In a task.
---@param runs jobrun.Run[]
---@param rendezvous jobrun.Rendezvous
---@return integer status
---@return boolean? was_stopped
function follower.follow(runs, rendezvous)
  local current
  while true do
    local joined, code = join(rendezvous, runs[1].launch.join_timeout)
    if not joined then
      return assert(code)
    end
    ssh_node.tell { kind = "joined" }
    local self = new(runs, rendezvous, joined)
    local own_agent <close> = self.agent
    self:serve()
    local stop_signal = own_agent.stop_signal or loop.stop_signal()
    if self.exit_code or stop_signal then
      return self.exit_code or (128 + stop_signal), stop_signal ~= nil
    end
    current = self.current or current or runs[1].identity.least and runs[1]
    local noun = rendezvous.hello.is_one_rank and "rank" or "node"
    local reason = ("lost %s 0 at %s: %s"):format(noun, rendezvous.where, joined.link.reason)
    if not own_agent:is_idle() then
      log.say({ reason .. "; a rank here could not be ended, even by SIGKILL, and was left" }, "bad")
      return 1
    elseif ssh_node.place then
      -- The command that started this node reports that, or starts it again.
      return 1
    elseif
      runs[1].identity.attachment
      or current and current.launch.max_restarts == 0 and not (current.hooks.job or {}).on_failure
    then
      log.say({ reason .. "; the ranks here were ended" }, "bad")
      return 1
    end
    log.warn("%s; joining again", reason)
  end
end

return follower
