-- Answers a survey: what each of the agent's ranks is doing now, for `jobrun status` and for hangs.
local disk_watch = require "jobrun.internal.agent.disk_watch"
local frames = require "jobrun.internal.report.frames"
local fs = require "jobrun.internal.base.fs"
local hang = require "jobrun.internal.report.hang"
local loop = require "jobrun.internal.loop"
local system = require "jobrun.internal.c.system"

local rank_states = {}

local SECONDS_BETWEEN_LOOKS, MOST_SECONDS_FOR_STACKS = 0.1, 1.5

---@class jobrun.RankState
---@field rank integer
---@field state "running"|"waiting"|"stopped"|"exited"|"unreachable"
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
---@field kept_others_waiting? number Seconds, added up over the ranks that waited.

---@param attempt jobrun.Attempt
---@param rank jobrun.LocalRank
---@return jobrun.RankState
local function state_of(attempt, rank)
  local cell, status = attempt.control:rank(rank.rank, true), ""
  ---@type jobrun.RankState
  local state = { rank = rank.rank, pid = rank.pid, state = "running" }
  state.waiting_in, state.waited, state.awaited = cell.waiting_in, cell.waited, cell.awaited
  state.last_call, state.calls, state.step = cell.last_call, cell.calls, cell.step or rank.step
  if rank.exit then
    state.state, state.stack = "exited", frames.of_lua(cell.stack)
  else
    status = fs.read(("/proc/%d/status"):format(rank.pid)) or ""
  end
  if status:find("\nState:%s*[Tt]") then
    state.state = "stopped"
  elseif cell.waiting_in then
    state.state = "waiting"
  end
  state.memory_kib = math.tointeger(tonumber(status:match("\nVmRSS:%s*(%d+)")))
  return state
end

---@param attempt jobrun.Attempt
---@param asked jobrun.LocalRank[]
---@return boolean
local function all_have_answered(attempt, asked)
  for _, rank in ipairs(asked) do
    if not rank.exit and not attempt.work.driver.has_answered(attempt, rank) then
      return false
    end
  end
  return true
end

---@param attempt jobrun.Attempt
---@param answer table It is sent once it has the stacks that come in time.
local function add_stacks(attempt, answer)
  local driver, asked, deadline = attempt.work.driver, {}, system.clock() + MOST_SECONDS_FOR_STACKS
  for index, rank in ipairs(attempt.ranks) do
    if driver.ask_for_stack(attempt, rank, answer.ranks[index]) then
      table.insert(asked, rank)
    end
  end
  local function conclude()
    attempt.surveys[conclude] = nil
    for _, state in ipairs(answer.ranks) do
      driver.add_stack(attempt, state)
    end
    attempt.send(answer)
  end
  local function look()
    if not attempt.surveys[conclude] then
      return
    elseif system.clock() >= deadline or all_have_answered(attempt, asked) then
      conclude()
    else
      loop.after(SECONDS_BETWEEN_LOOKS, look)
    end
  end
  attempt.surveys[conclude] = true
  loop.after(SECONDS_BETWEEN_LOOKS, look)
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
  if attempt.work.driver.gives_stacks[order.depth] then
    add_stacks(attempt, answer)
  else
    attempt.send(answer)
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
