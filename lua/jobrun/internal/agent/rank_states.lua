-- What every rank is doing now, for `jobrun status` and for hangs.
local board = require "jobrun.internal.c.control"
local events = require "jobrun.internal.loop"
local fs = require "jobrun.internal.base.fs"
local lazy = require "jobrun.internal.base.lazy"
local supervisor = require "jobrun.internal.c.supervisor"
local system = require "jobrun.internal.c.system"

local process_module = lazy "jobrun.internal.c.process"
local stderr_tail = lazy "jobrun.internal.report.stderr_tail"

local survey = {}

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

---@class jobrun.Survey
---@field ranks jobrun.RankState[] Rank r is item r + 1.
---@field silence number Seconds since any rank wrote.

---The frames of users' code, from a stack on the board.
---@param stack? string
---@return string[]?
function survey.frames(stack)
  local frames, kept = {}, 0
  for frame in (stack or ""):gmatch("[^\n]+") do
    if not frame:find("^jobrun/[%w_/]+%.lua:") and not frame:find("^%[C%]: in a function") then
      frames[#frames + 1] = frame:gsub(": in a function$", "")
      kept = frame:find("^%[C%]") and kept or #frames
    end
  end
  while kept > 1 and frames[2]:find("^%[C%]") do
    kept = kept - 1
    table.remove(frames, 1)
  end
  return kept > 0 and table.move(frames, 1, kept, 1, {}) or nil
end

---The main thread's, which faulthandler prints last.
---@param words string
---@return string[]?
local function python_frames(words)
  local frames = {}
  local stack = words:match('^.*%(most recent call first%):(\n  File ".*)$') or ""
  for file, line, name in stack:gmatch('File "(.-)", line (%d+) in ([^\n]*)') do
    frames[#frames + 1] = ("%s:%s: in %s"):format(file, line, name)
  end
  return #frames > 0 and frames or nil
end

---@param pid integer|string
---@return integer? pid The first Python at or below this process.
local function find_python(pid)
  if (system.read_link(("/proc/%s/exe"):format(pid)) or ""):find("/python[^/]*$") then
    return math.tointeger(tonumber(pid))
  end
  for child in (fs.read(("/proc/%s/task/%s/children"):format(pid, pid)) or ""):gmatch("%d+") do
    local found = find_python(child)
    if found then
      return found
    end
  end
end

---@param rank jobrun.LocalRank
---@return jobrun.RankState
local function state_of(rank)
  local cell, process =
    board.rank(rank.rank, true), not rank.exit and fs.read(("/proc/%d/status"):format(rank.pid)) or ""
  return {
    rank = rank.rank,
    pid = rank.pid,
    state = process:find("\nState:%s*[Tt]") and "stopped"
      or cell.waiting_in and "waiting"
      or rank.exit and "exited"
      or "running",
    memory_kib = math.tointeger(tonumber(process:match("\nVmRSS:%s*(%d+)"))),
    waiting_in = cell.waiting_in,
    waited = cell.waited,
    awaited = cell.awaited,
    last_call = cell.last_call,
    calls = cell.calls,
    step = cell.step,
    stack = rank.exit and survey.frames(cell.stack) or nil,
  }
end

---@param group jobrun.Group
---@param states jobrun.RankState[]
---@param depth string
---@return jobrun.LocalRank[]? asked
local function ask_for_stacks(group, states, depth)
  local is_python, asked = group.work.runs_programs, {}
  if depth == "state" or is_python and depth ~= "autopsy" then
    return nil
  end
  for index, rank in ipairs(group.ranks) do
    local python = is_python and not rank.exit and find_python(rank.pid)
    if python then
      board.interrupt()
      rank.was_signalled = true
      supervisor.hide_stderr(rank.rank)
      process_module.abort(python)
      asked[#asked + 1] = rank
    elseif not is_python and not board.rank(rank.rank).report then
      -- One that has failed has left the stack that matters.
      supervisor.ask_stack(rank.rank, states[index].state == "stopped")
      asked[#asked + 1] = rank
    end
  end
  return asked
end

---@param group jobrun.Group
---@param rank integer
---@return string[]?
local function stack_of(group, rank)
  return group.work.runs_programs and python_frames(supervisor.last_words(rank))
    or survey.frames(board.rank(rank, true).stack)
end

---@param group jobrun.Group
---@param asked jobrun.LocalRank[]
---@return boolean
local function all_have_answered(group, asked)
  for _, rank in ipairs(asked) do
    -- A Python has said all only once it has ended.
    if not rank.exit and (group.work.runs_programs or not board.rank(rank.rank, true).stack) then
      return false
    end
  end
  return true
end

---One member's answer.
---@param group jobrun.Group
---@param order {id: integer, depth: string}
function survey.take(group, order)
  local answer =
    { kind = "surveyed", id = order.id, ranks = {}, awaited = group.place.makes_domain and board.awaited() or {} }
  answer.silence = group.is_suspended and 0 or math.min(supervisor.silence(), system.clock() - group.resumed_at)
  for index, rank in ipairs(group.ranks) do
    answer.ranks[index] = state_of(rank)
  end
  local asked, deadline = ask_for_stacks(group, answer.ranks, order.depth), system.clock() + MOST_SECONDS_FOR_STACKS
  if not asked then
    return group.send(answer)
  end
  local function conclude()
    group.before_closing[conclude] = nil
    for _, state in ipairs(answer.ranks) do
      state.stack = stack_of(group, state.rank)
      -- A Python that hangs while it shuts down has no stack left to give.
      if group.work.runs_programs and not state.stack and state.state ~= "exited" then
        state.raised = stderr_tail.exception_of(state.rank)
      end
    end
    group.send(answer)
  end
  local function look()
    if not group.before_closing[conclude] then
      return
    end
    if system.clock() >= deadline or all_have_answered(group, asked) then
      conclude()
    else
      events.after(SECONDS_BETWEEN_LOOKS, look)
    end
  end
  group.before_closing[conclude] = true
  events.after(SECONDS_BETWEEN_LOOKS, look)
end

---@param entries jobrun.RosterEntry[]
---@param answers table<integer, table> By member.
---@param done table<integer, table> The members whose ranks have all ended.
---@return jobrun.Survey
function survey.join(entries, answers, done)
  local result, awaited = { ranks = {}, silence = math.huge }, {}
  for index, entry in ipairs(entries) do
    local answer, last = answers[index - 1], done[index - 1]
    for number = 1, entry.ranks do
      local ended = last and last.ranks and last.ranks[number]
      local state = answer and answer.ranks[number]
        or ended and {
          state = ended.waiting_in and "waiting" or "exited",
          pid = ended.pid,
          waiting_in = ended.waiting_in,
          awaited = ended.awaited,
          stack = survey.frames(ended.stack),
        }
        or { state = "unreachable" }
      state.rank, state.host = #result.ranks, entry.host
      table.insert(result.ranks, state)
    end
    result.silence = math.min(result.silence, answer and answer.silence or math.huge)
    for rank, seconds in pairs(answer and answer.awaited or {}) do
      awaited[rank] = (awaited[rank] or 0) + seconds
    end
  end
  for _, state in ipairs(result.ranks) do
    state.kept_others_waiting = awaited[state.rank]
  end
  return result
end

return survey
