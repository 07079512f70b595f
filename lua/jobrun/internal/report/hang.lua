-- Says from the ranks' states who waits, and for whom.
local frames = require "jobrun.internal.report.frames"
local python_frames = require "jobrun.internal.base.python_frames"
local text = require "jobrun.internal.base.text"

local hang = {}

local MOST_GROUPS = 3
local MOST_FRAMES = 4

---@class jobrun.RankGroup
---@field key string
---@field numbers integer[]
---@field first jobrun.RankState

---@param ranks jobrun.RankState[]
---@param key_of fun(state: jobrun.RankState): string
---@return jobrun.RankGroup[] groups The smallest first.
local function grouped(ranks, key_of)
  local groups, by_key = {}, {}
  for _, state in ipairs(ranks) do
    local key = key_of(state)
    if not by_key[key] then
      by_key[key] = { key = key, numbers = {}, first = state }
      groups[#groups + 1] = by_key[key]
    end
    table.insert(by_key[key].numbers, state.rank)
  end
  table.sort(groups, function(a, b)
    if #a.numbers ~= #b.numbers then
      return #a.numbers < #b.numbers
    end
    return a.first.rank < b.first.rank
  end)
  return groups
end

---@param stack? string[]
---@return string? place The innermost line of users' code.
function hang.place(stack)
  for _, frame in ipairs(stack or {}) do
    if not frame:find("^%[C%]") and not python_frames.is_installed(frame) then
      return frame:match("^.-:%d+")
    end
  end
end

---One that has given up a wait still counts as waiting.
---@param exit jobrun.ExitInfo
---@return jobrun.RankState
function hang.state_after_exit(exit)
  return {
    rank = exit.rank,
    state = exit.waiting_in and "waiting" or "exited",
    pid = exit.pid,
    waiting_in = exit.waiting_in,
    awaited = exit.awaited,
    stack = exit.python_stack or frames.of_lua(exit.stack),
    torch = exit.torch,
  }
end

---Those that are awaited, and wait for nobody themselves. A wait on a GPU names no rank.
---@param states jobrun.RankStates
---@return jobrun.RankState[] absent
---@return jobrun.RankState[] waiting
local function split_ranks(states)
  local is_awaited, waiting, absent, others = {}, {}, {}, {}
  for _, state in ipairs(states.ranks) do
    if state.state == "waiting" then
      table.insert(waiting, state)
      for _, rank in ipairs(state.awaited or {}) do
        is_awaited[rank] = true
      end
    end
  end
  for _, state in ipairs(states.ranks) do
    if state.state ~= "waiting" and is_awaited[state.rank] then
      table.insert(absent, state)
    elseif state.state ~= "waiting" and state.state ~= "exited" then
      table.insert(others, state)
    end
  end
  return #absent > 0 and absent or others, waiting
end

---@param lines string[]
---@param groups jobrun.RankGroup[]
---@param describe fun(group: jobrun.RankGroup): string
local function add_groups(lines, groups, describe)
  for index = 1, math.min(#groups, MOST_GROUPS) do
    lines[#lines + 1] = describe(groups[index])
  end
  if #groups > MOST_GROUPS then
    table.insert(lines, ("and %d more groups of ranks"):format(#groups - MOST_GROUPS))
  end
end

local CONDITIONS = {
  stopped = "stopped by a signal",
  busy = "holding Python's GIL",
  exited = "exited",
  unreachable = "its node doesn't answer",
}

---@param group jobrun.RankGroup
---@return string
local function name_of(group)
  local state, name, facts = group.first, text.ranks(group.numbers), {}
  if #group.numbers == 1 then
    name = name .. " on " .. state.host
    if state.pid then
      table.insert(facts, "pid " .. state.pid)
    end
  end
  if CONDITIONS[state.state] then
    table.insert(facts, CONDITIONS[state.state])
  end
  if #facts == 0 then
    return name
  end
  return ("%s (%s)"):format(name, table.concat(facts, ", "))
end

---@param group jobrun.RankGroup
---@param others_wait boolean
---@param most_frames integer
---@return string
local function whereabouts(group, others_wait, most_frames)
  local stack, raised = group.first.stack or {}, group.first.raised
  if raised then
    return " raised an error, and did not exit: " .. raised
  elseif #stack > 0 then
    return ("%s %s at:\n\t%s"):format(
      others_wait and " never came, and" or "",
      #group.numbers == 1 and "is" or "are",
      table.concat(frames.excerpt(stack, most_frames), "\n\t")
    )
  elseif others_wait then
    return " never came"
  end
  return " gave no stack"
end

---@param mismatch jobrun.Mismatch
---@return string
local function disagreement(mismatch)
  local sides = {}
  for index = 1, math.min(#mismatch.sides, MOST_GROUPS) do
    sides[index] = ("%s called %s"):format(text.ranks(mismatch.sides[index].ranks), mismatch.sides[index].text)
  end
  return ("the calls differ at collective %d%s: %s"):format(mismatch.number, mismatch.label, table.concat(sides, "; "))
end

---@param state jobrun.RankState
---@param states jobrun.RankStates
---@return string words For a wait whose ranks wait in turn, in another group.
local function chain_from(state, states)
  local waiting = {}
  for _, rank in ipairs(state.waits_in_torch and state.awaited or {}) do
    if states.ranks[rank + 1].state == "waiting" then
      table.insert(waiting, rank)
    end
  end
  return #waiting > 0 and ", for " .. text.ranks(waiting) or ""
end

---@param states jobrun.RankStates
---@return string[] lines
---@return jobrun.RankState? culprit
function hang.explain(states)
  local absent, waiting = split_ranks(states)
  local lines = {}
  if states.mismatch then
    -- Those who have gone on from it are no cause.
    lines[1], absent = disagreement(states.mismatch), {}
  end
  local strays = grouped(absent, function(state)
    return state.state .. (state.raised or table.concat(state.stack or {}, "\n"))
  end)
  add_groups(lines, strays, function(group)
    return name_of(group) .. whereabouts(group, #waiting > 0, #strays > 2 and 2 or MOST_FRAMES)
  end)
  add_groups(
    lines,
    grouped(waiting, function(state)
      local place = hang.place(state.stack)
      return (state.waiting_in or "a call") .. (place and " at " .. place or "")
    end),
    function(group)
      local verb = #group.numbers == 1 and "waits" or "wait"
      return ("%s %s in %s%s"):format(text.ranks(group.numbers), verb, group.key, chain_from(group.first, states))
    end
  )
  if states.mismatch then
    return lines, states.mismatch.odd_rank and states.ranks[states.mismatch.odd_rank + 1]
  end
  for _, group in ipairs(strays) do
    if group.first.raised then
      return lines, group.first
    end
  end
  local stands_out = #waiting > 0 or #strays > 1 and #strays[1].numbers < #strays[2].numbers
  if stands_out and strays[1] then
    return lines, strays[1].first
  end
  return lines
end

---@param states jobrun.RankStates
---@return number seconds
---@return boolean? is_in_torch
function hang.longest_wait(states)
  local waited, is_in_torch = 0, nil
  for _, state in ipairs(states.ranks) do
    local seconds = state.waited or 0
    if seconds > waited then
      waited, is_in_torch = seconds, state.waits_in_torch
    end
  end
  return waited, is_in_torch
end

---@param states jobrun.RankStates
---@param launch table
---@return string[] lines
function hang.warning(states, launch)
  local lines, waited, is_in_torch = hang.explain(states), hang.longest_wait(states)
  local headline, limit = "warning: a collective has waited " .. text.elapsed(waited), launch.collective_timeout
  if is_in_torch then
    limit = launch.hang_timeout or 0
  end
  if limit > 0 then
    headline = ("%s, and times out after %g s"):format(headline, limit)
  end
  table.insert(lines, 1, headline)
  return lines
end

return hang
