-- Says from a survey who waits, and for whom.
local lazy = require "jobrun.internal.base.lazy"
local text = require "jobrun.internal.base.text"

local log = lazy "jobrun.internal.base.log"
local system = lazy "jobrun.internal.c.system"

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
    return #a.numbers < #b.numbers or #a.numbers == #b.numbers and a.first.rank < b.first.rank
  end)
  return groups
end

---@param stack? string[]
---@return string? place The innermost line of users' code.
function hang.place(stack)
  for _, frame in ipairs(stack or {}) do
    if not frame:find("^%[C%]") then
      return frame:match("^.-:%d+")
    end
  end
end

---Those that are awaited, and wait for nobody themselves. A wait on a GPU names no rank.
---@param survey jobrun.Survey
---@return jobrun.RankState[] absent
---@return jobrun.RankState[] waiting
local function split_ranks(survey)
  local is_awaited, waiting, absent, others = {}, {}, {}, {}
  for _, state in ipairs(survey.ranks) do
    for _, rank in ipairs(state.state == "waiting" and state.awaited or {}) do
      is_awaited[rank] = true
    end
  end
  for _, state in ipairs(survey.ranks) do
    local list = state.state == "waiting" and waiting
      or is_awaited[state.rank] and absent
      or state.state ~= "exited" and others
    table.insert(list or {}, state)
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
  lines[#lines + 1] = #groups > MOST_GROUPS and ("and %d more groups of ranks"):format(#groups - MOST_GROUPS) or nil
end

local CONDITIONS = { stopped = "stopped by a signal", exited = "exited", unreachable = "its node doesn't answer" }

---@param group jobrun.RankGroup
---@return string
local function name_of(group)
  local state, is_one = group.first, #group.numbers == 1
  local facts = { is_one and state.pid and "pid " .. state.pid or nil }
  facts[#facts + 1] = CONDITIONS[state.state]
  return text.ranks(group.numbers)
    .. (is_one and " on " .. state.host or "")
    .. (#facts > 0 and (" (%s)"):format(table.concat(facts, ", ")) or "")
end

---@param group jobrun.RankGroup
---@param others_wait boolean
---@param most_frames integer
---@return string
local function whereabouts(group, others_wait, most_frames)
  local stack, raised = group.first.stack or {}, group.first.raised
  if #stack > 0 then
    return ("%s %s at:\n\t%s"):format(
      others_wait and " never came, and" or "",
      #group.numbers == 1 and "is" or "are",
      table.concat(stack, "\n\t", 1, math.min(#stack, most_frames))
    )
  elseif others_wait then
    return " never came"
  end
  return raised and " raised an error, and did not exit: " .. raised or " gave no stack"
end

---@param survey jobrun.Survey
---@return string[] lines
---@return jobrun.RankState? culprit
function hang.explain(survey)
  local absent, waiting = split_ranks(survey)
  local lines = {}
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
      return state.waiting_in .. (place and " at " .. place or "")
    end),
    function(group)
      return ("%s %s in %s"):format(text.ranks(group.numbers), #group.numbers == 1 and "waits" or "wait", group.key)
    end
  )
  for _, group in ipairs(strays) do
    if group.first.raised then
      return lines, group.first
    end
  end
  local stands_out = #waiting > 0 or #strays > 1 and #strays[1].numbers < #strays[2].numbers
  return lines, stands_out and strays[1] and strays[1].first or nil
end

local last_warning

---@param survey jobrun.Survey
---@param launch table
function hang.warn(survey, launch)
  local waited = 0
  for _, state in ipairs(survey.ranks) do
    waited = math.max(waited, state.waited or 0)
  end
  local lines, now = hang.explain(survey), system.clock()
  -- Ranks that came to one wait at different times each find it overdue.
  if waited > 0 and (not last_warning or now - waited > last_warning) then
    last_warning = now
    table.insert(
      lines,
      1,
      ("warning: a collective has waited %s, and times out after %g s"):format(
        text.elapsed(waited),
        launch.collective_timeout
      )
    )
    log.say(lines, "warning")
  end
end

return hang
