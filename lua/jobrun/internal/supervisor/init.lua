-- The supervisor's process: it makes the plan, and then turns the loop while it leads the job or follows its leader.
local descriptors = require "jobrun.internal.agent.descriptors"
local directory = require "jobrun.internal.rundir.directory"
local lazy = require "jobrun.internal.base.lazy"
local log = require "jobrun.internal.base.log"
local loop = require "jobrun.internal.loop"
local plan = require "jobrun.internal.plan"
local ssh_node = require "jobrun.internal.platform.ssh_node"
local status_file = require "jobrun.internal.rundir.status_file"
local stored_description = require "jobrun.internal.rundir.stored_description"
local supervisor = require "jobrun.internal.c.supervisor"
local terminal = require "jobrun.internal.rank.terminal"
local user_error = require "jobrun.internal.base.user_error"

local agent = lazy "jobrun.internal.agent"
local follower = lazy "jobrun.internal.supervisor.follower"
local kubernetes = lazy "jobrun.internal.platform.kubernetes"
local leaders = lazy "jobrun.internal.supervisor.leader"
local led_runs = lazy "jobrun.internal.supervisor.run"
local net = lazy "jobrun.internal.c.net"
local process_facts = lazy "jobrun.internal.agent.process_facts"
local rendezvous = lazy "jobrun.internal.rendezvous"
local resumption = lazy "jobrun.internal.plan.resumption"
local sweep = lazy "jobrun.internal.supervisor.sweep"

local BAD_INPUT = 2
local SECONDS_BETWEEN_LOOKS = 0.5
local SECONDS_TO_DRAIN_AFTER_STOP = 1

---The runs; or, where other hosts are to plan and run them, a task that sees to that and returns the exit status.
---@alias jobrun.Plan jobrun.Run[]|fun(): integer

---@class jobrun.Exit
---@field code integer
---@field was_stopped? boolean

---@param run jobrun.Run A new one.
---@return boolean is_lost Its directory holds a run, and a status.json that is damaged.
local function has_lost_its_status(run)
  return #run.combination == 0
    and not run.earlier
    and run.identity.index == 0
    and select(2, status_file.read(run.dir)) == "damaged"
    and stored_description.origin(run.dir)
end

---@param request jobrun.Request
---@param runs jobrun.Run[]
---@return jobrun.Run[]
local function final_plan(request, runs)
  if user_error.catch(has_lost_its_status, runs[1]) then
    runs = { resumption.recover(request, runs[1].dir) }
  end
  return plan.freeze(runs)
end

---What keeps this supervisor from its part, before anything has started.
---@param runs jobrun.Run[]
---@param request jobrun.Request
---@return string? problem
---@return integer? code
local function find_objection(runs, request)
  local own, ranks, sockets = runs[1].identity, 0, 0
  for _, run in ipairs(runs) do
    ranks = math.max(ranks, run.identity.ranks)
    local problem = own.index == 0 and not request.sweep and select(2, user_error.catch(directory.check_free, run))
    if problem then
      return problem, BAD_INPUT
    end
  end
  if own.size > 1 then
    sockets = ranks + (own.index > 0 and 1 or own.size - 1)
  end
  return descriptors.check(ranks, sockets), 1
end

---@param runs jobrun.Run[]
---@param request jobrun.Request
---@param leader jobrun.Leader
---@param sharing? jobrun.Sharing
---@return integer status
local function lead_runs(runs, request, leader, sharing)
  if #runs[1].combination > 0 then
    return sweep.lead(runs, request, leader, sharing)
  end
  return led_runs.lead(runs[1], leader).result.code
end

---@param runs jobrun.Run[]
---@param request jobrun.Request
---@param sharing? jobrun.Sharing
---@return jobrun.Exit
local function run_alone(runs, request, sharing)
  supervisor.take_over()
  local problem, code = find_objection(runs, request)
  if problem then
    log.say({ problem }, "bad")
    return { code = code }
  end
  local leader <close> = leaders.alone {}
  return { code = lead_runs(runs, request, leader, sharing), was_stopped = leader:stop_signal() ~= nil }
end

---@param runs jobrun.Run[]
---@param request jobrun.Request
---@param met jobrun.Rendezvous
---@param objection? {problem: string, code: integer}
---@return jobrun.Exit
local function lead_several(runs, request, met, objection)
  local leader <close> = leaders.of_several(met, runs[1])
  local code, problem
  if objection then
    code, problem = objection.code, objection.problem
  else
    local gathered = leader:gather(led_runs.policy_of(runs[1]))
    if gathered.cause then
      code, problem = gathered.code, gathered.cause.message
    else
      code, problem = user_error.catch(lead_runs, runs, request, leader)
    end
  end
  log.say({ problem }, "bad")
  leader:dismiss(code or BAD_INPUT, problem, objection ~= nil)
  return { code = code or BAD_INPUT, was_stopped = leader:stop_signal() ~= nil }
end

---When mpirun or torchrun is killed, it leaves its processes running.
---@param parent integer
local function end_with(parent)
  local fd = net.exit_of(parent)
  if fd then
    return loop.watch(fd, function()
      loop.close(fd)
      loop.orphan()
    end)
  end
  -- Before Linux 5.3 an exit can only be polled for. A launcher that doesn't show in /proc can't be watched.
  local _, started = process_facts.state(parent)
  local function look()
    if select(2, process_facts.state(parent)) ~= started then
      return loop.orphan()
    end
    loop.after(SECONDS_BETWEEN_LOOKS, look)
  end
  if started then
    look()
  end
end

---@param runs jobrun.Run[]
---@param request jobrun.Request
---@return jobrun.Exit
local function take_part(runs, request)
  local met <close> = rendezvous.new(runs[1])
  local own, has_collectives = runs[1].identity, false
  local problem, code = find_objection(runs, request)
  -- A follower joins even so, and the leader tells everyone.
  met.hello.problem = problem
  if own.attachment and own.attachment.is_parent then
    end_with(request.parent)
  end
  for _, run in ipairs(runs) do
    has_collectives = has_collectives or run.traits.has_collectives
  end
  met:meet(has_collectives and not problem)
  supervisor.take_over()
  local exit = {}
  if met.listener then
    exit = lead_several(runs, request, met, problem and { problem = problem, code = code })
  else
    exit.code, exit.was_stopped = follower.follow(runs, met)
  end
  met:leave(runs[1])
  return exit
end

---@param request jobrun.Request
---@param make_plan fun(request: jobrun.Request): jobrun.Plan
---@return jobrun.Exit
local function supervise(request, make_plan)
  terminal.remember()
  -- Outside the loop, since a job's own code must not run in a task.
  local planned = make_plan(request)
  if type(planned) == "function" then
    supervisor.take_over()
    return { code = loop.run(planned) }
  end
  local runs = final_plan(request, planned)
  ssh_node.tell { kind = "planned", takes_returns = runs[1].may_restart, least = runs[1].identity.least }
  local sharing
  if #runs[1].combination > 0 then
    sharing = sweep.plan_sharing(runs)
  end
  loop.stop_also_at(function(signal)
    return signal == supervisor.signals[runs[1].launch.stop_signal] and not agent.is_for_ranks(signal)
  end)
  return loop.run(function()
    if runs[1].identity.size > 1 then
      return take_part(runs, request)
    end
    return run_alone(runs, request, sharing)
  end)
end

---@param request jobrun.Request
---@param make_plan fun(request: jobrun.Request): jobrun.Plan
---@return integer status
return function(request, make_plan)
  local exit, problem = user_error.catch(supervise, request, make_plan)
  if not exit then
    supervisor.take_over()
    log.say({ problem }, "bad")
    exit = { code = BAD_INPUT }
  end
  if exit.code ~= 0 then
    kubernetes.write_termination_log(log.recent)
  end
  local was_stopped = exit.was_stopped or loop.stop_signal()
  local signal = supervisor.drain(was_stopped and SECONDS_TO_DRAIN_AFTER_STOP or math.huge)
  if exit.code == 0 and signal then
    return 128 + signal
  end
  return exit.code
end
