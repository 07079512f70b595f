-- Answers a survey: what each of the agent's ranks is doing now, for `jobrun status` and for hangs.
local disk_watch = require "jobrun.internal.agent.disk_watch"
local frames = require "jobrun.internal.report.frames"
local fs = require "jobrun.internal.base.fs"
local hang = require "jobrun.internal.report.hang"
local loop = require "jobrun.internal.loop"
local process = require "jobrun.internal.c.process"
local supervisor = require "jobrun.internal.c.supervisor"
local system = require "jobrun.internal.c.system"

local rank_states = {}

local SECONDS_BETWEEN_LOOKS, MOST_SECONDS_FOR_STACKS = 0.1, 1.5

---@class jobrun.RankState
---@field rank integer
---@field state "running"|"busy"|"waiting"|"stopped"|"exited"|"unreachable" A busy one holds Python's GIL.
---@field host? string
---@field pid? integer
---@field memory_kib? integer
---@field waiting_in? string
---@field waited? number
---@field awaited? integer[] Some of the ranks that it waits for.
---@field last_call? string
---@field calls? integer
---@field step? integer
---@field stack? string[] Innermost first.
---@field raised? string The exception that a program without a stack printed last.
---@field kept_others_waiting? number Seconds, added up over the ranks that waited. Absent if that isn't known.
---@field torch? jobrun.TorchFacts Until the coordinator has compared all ranks'.
---@field waits_in_torch? boolean

---@param attempt jobrun.Attempt
---@param rank jobrun.LocalRank
---@return jobrun.Probe?
local function probe_of(attempt, rank)
  return attempt.inspector and attempt.inspector:probe_of(rank.rank)
end

---@param state jobrun.RankState
---@param pid integer One of the rank's processes.
local function add_process(state, pid)
  local status = fs.read(("/proc/%d/status"):format(pid)) or ""
  local kib = math.tointeger(tonumber(status:match("\nVmRSS:%s*(%d+)")))
  if status:find("\nState:%s*[Tt]") then
    state.state = "stopped"
  end
  if kib then
    state.memory_kib = (state.memory_kib or 0) + kib
  end
end

---@param attempt jobrun.Attempt
---@param rank jobrun.LocalRank
---@return jobrun.RankState
local function state_of(attempt, rank)
  local cell, probe = attempt.control:rank(rank.rank, true), probe_of(attempt, rank)
  ---@type jobrun.RankState
  local state = { rank = rank.rank, pid = rank.pid, state = cell.waiting_in and "waiting" or "running" }
  state.waiting_in, state.waited, state.awaited = cell.waiting_in, cell.waited, cell.awaited
  state.last_call, state.calls, state.step = cell.last_call, cell.calls, cell.step or rank.step
  if not attempt.work.driver.asks_agent then
    state.kept_others_waiting = 0
  end
  if rank.exit then
    state.state, state.stack = cell.waiting_in and "waiting" or "exited", frames.of_lua(cell.stack)
    return state
  end
  add_process(state, rank.pid)
  local python = cell.python or probe and probe.fd and probe.pid
  if python and python ~= rank.pid then
    add_process(state, python)
  end
  return state
end

---@param attempt jobrun.Attempt
---@param rank jobrun.LocalRank
---@param state jobrun.RankState
---@param depth string
---@return (fun(): boolean)? has_answered If an answer may come.
local function ask_python(attempt, rank, state, depth)
  local probe, is_stopped = probe_of(attempt, rank), state.state == "stopped"
  -- A Lua rank's Python gives its stack through its rank.
  local wants_stack = depth ~= "calls" and attempt.work.driver.asks_agent == true
  if not probe or not (wants_stack or probe.has_thread) then
    return nil
  end
  probe:ask(wants_stack)
  if is_stopped and depth ~= "final" then
    return nil
  elseif is_stopped then
    -- It writes its stack before it goes on.
    probe:signal()
    process.signal(probe.pid, supervisor.signals.CONT)
    probe.has_thread = nil
  end
  return function()
    return probe:has_answered()
  end
end

---@param attempt jobrun.Attempt
---@param state jobrun.RankState
---@param depth string
local function add_answers(attempt, state, depth)
  local launched, driver, stack = attempt.work.launched, attempt.work.driver, nil
  if attempt.inspector then
    state.torch, stack = attempt.inspector:findings(state.rank)
  elseif launched and launched.run.traits.is_python_job then
    state.torch = {}
  end
  if depth == "calls" then
    return
  elseif driver.asks_agent then
    state.stack = stack
  end
  driver.add_stack(attempt, state)
  if state.torch and state.torch.gave_up then
    state.stack = stack or state.stack
  end
end

---@param attempt jobrun.Attempt
---@param answer table It is sent once it has what comes in time.
---@param depth string
local function ask_ranks(attempt, answer, depth)
  local driver, questions, deadline = attempt.work.driver, {}, system.clock() + MOST_SECONDS_FOR_STACKS
  for index, rank in ipairs(attempt.ranks) do
    questions[#questions + 1] = ask_python(attempt, rank, answer.ranks[index], depth)
    if depth ~= "calls" and driver.ask_for_stack(attempt, rank, answer.ranks[index], depth == "final") then
      table.insert(questions, function()
        return rank.exit ~= nil or driver.has_answered(attempt, rank)
      end)
    end
  end
  local function conclude()
    attempt.surveys[conclude] = nil
    for _, state in ipairs(answer.ranks) do
      add_answers(attempt, state, depth)
    end
    attempt.send(answer)
  end
  local function look()
    if not attempt.surveys[conclude] then
      return
    end
    local all_have_answered = true
    for _, has_answered in ipairs(questions) do
      all_have_answered = has_answered() and all_have_answered
    end
    if all_have_answered or system.clock() >= deadline then
      conclude()
    else
      loop.after(SECONDS_BETWEEN_LOOKS, look)
    end
  end
  attempt.surveys[conclude] = true
  loop.after(questions[1] and SECONDS_BETWEEN_LOOKS or 0, look)
end

---@param attempt jobrun.Attempt A running one.
---@param order {id: integer, depth: string}
local function answer_now(attempt, order)
  local answer = { kind = "surveyed", id = order.id, ranks = {}, awaited = {}, silence = attempt.processes:silence() }
  if attempt.work.assignment.makes_arena then
    answer.awaited = attempt.control:awaited()
  end
  for index, rank in ipairs(attempt.ranks) do
    answer.ranks[index] = state_of(attempt, rank)
  end
  if order.depth == "state" then
    attempt.send(answer)
  else
    ask_ranks(attempt, answer, order.depth)
  end
end

---A survey often means that somebody has waited long. If that is for the disk, the coordinator must hear of it first.
---@param attempt jobrun.Attempt A running one.
---@param order {id: integer, depth: string}
function rank_states.answer(attempt, order)
  local seconds = disk_watch.probe(attempt)
  if not seconds then
    return answer_now(attempt, order)
  end
  loop.after(seconds, function()
    if attempt:is_running() then
      disk_watch.check(attempt)
      answer_now(attempt, order)
    end
  end)
end

---@param attempt jobrun.Attempt One that is cleaning up.
---@param order {id: integer}
function rank_states.answer_after_exits(attempt, order)
  local states = {}
  for index, info in ipairs(attempt.exit_infos) do
    states[index] = hang.state_after_exit(info)
  end
  attempt.send { kind = "surveyed", id = order.id, ranks = states, awaited = {}, silence = 0 }
end

return rank_states
