-- Brings an attempt as far as running ranks: the node's preparation, the shared memory, and the forks.
local lazy = require "jobrun.internal.base.lazy"
local local_ranks = require "jobrun.internal.c.local_ranks"
local loop = require "jobrun.internal.loop"
local oom = require "jobrun.internal.platform.oom"
local orphans = require "jobrun.internal.agent.orphans"
local shared_memory = require "jobrun.internal.agent.shared_memory"

local inspector = lazy "jobrun.internal.agent.inspector"
local net = lazy "jobrun.internal.c.net"
local preloader = lazy "jobrun.internal.agent.preloader"
local preparation = lazy "jobrun.internal.agent.preparation"

---If that fails, a program that wants its agent is told so when it connects, and a probe gives up.
---@param attempt jobrun.Attempt
---@param name? string
---@param accept fun(listener: integer)
local function listen(attempt, name, accept)
  local listener = name and net.listen(name)
  if listener then
    table.insert(attempt.listeners, listener)
    loop.watch(listener, function()
      accept(listener)
    end)
  end
end

---@param attempt jobrun.Attempt
local function listen_for_programs(attempt)
  local launched = attempt.work.launched or {}
  listen(attempt, launched.socket, function(listener)
    attempt:program_server():accept(listener)
  end)
  listen(attempt, launched.probe_socket, function(listener)
    attempt.inspector = attempt.inspector or inspector.new(attempt)
    attempt.inspector:accept(listener)
  end)
end

---@param attempt jobrun.Attempt
---@param control jobrun.Control
local function spawn(attempt, control)
  local work = attempt.work
  attempt.control, attempt.memory_kills = control, oom.kills()
  work.before_fork()
  if work.launched and (work.launch.preload or {})[1] then
    work.launched.preloader = preloader.for_attempt(work, attempt.children)
  end
  listen_for_programs(attempt)
  local processes, problem = local_ranks.spawn(control, attempt.ranks, work.log_dir, work.enter)
  attempt.processes = processes
  for _, rank in ipairs(attempt.ranks) do
    rank.pid = processes:pid(rank.rank)
  end
  if problem then
    return attempt:close(problem)
  end
  attempt:watch_ranks()
end

---@param attempt jobrun.Attempt
---@param problem? string
local function end_without_ranks(attempt, problem)
  attempt.phase = "closing"
  orphans.note_attempt(attempt, false)
  attempt.send { kind = "done", ranks = {}, problem = problem, survivors = {}, log_errors = {} }
end

---@param attempt jobrun.Attempt
local function start_ranks(attempt)
  attempt.phase = "starting"
  local function is_cancelled()
    for _, order in ipairs(attempt.early_orders) do
      if order.kind == "end" or order.kind == "abandon" or order.kind == "kill" then
        return true
      end
    end
    return false
  end
  shared_memory.acquire(attempt.start_order, attempt.work, is_cancelled, function(control, problem)
    if control then
      return spawn(attempt, control)
    elseif is_cancelled() then
      problem = nil
    end
    end_without_ranks(attempt, problem)
  end)
end

---@param attempt jobrun.Attempt
return function(attempt)
  orphans.note_attempt(attempt, true)
  if not attempt.work.job_hooks and not attempt.start_order.awaits_go then
    return start_ranks(attempt)
  end
  attempt.preparation = preparation.new(attempt.start_order, attempt.work, attempt.send, function(may_start, problem)
    if may_start then
      start_ranks(attempt)
    else
      end_without_ranks(attempt, problem)
    end
  end)
  attempt.preparation:start(attempt.early_orders)
end
