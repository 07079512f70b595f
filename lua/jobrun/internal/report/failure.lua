-- The one short report of a failed attempt: who failed first, why, and what became of the others.
local hang = require "jobrun.internal.report.hang"
local roster = require "jobrun.internal.plan.layout"
local supervisor = require "jobrun.internal.c.supervisor"
local survey = require "jobrun.internal.agent.rank_states"
local text = require "jobrun.internal.base.text"
local verdict = require "jobrun.internal.report.result"

local failure = {}

local TIMED_OUT = 124
local MOST_LINES = 10
local LONGEST_LINE = 1000
local MOST_PLACES = 4

---@class jobrun.EndedRank: jobrun.RankOutcome
---@field host string
---@field at number When it failed, by the leader's clock.

---@param outcome jobrun.Outcome
---@return jobrun.EndedRank[]
local function all_ranks(outcome)
  local all = {}
  for index, entry in ipairs(outcome.roster) do
    for _, rank in ipairs((outcome.done[index - 1] or {}).ranks or {}) do
      rank.host, rank.at, all[#all + 1] = entry.host, outcome.ended_at[index - 1] - rank.age, rank
    end
  end
  return all
end

---Lower is likelier to be the cause. A program's peers often exit before it does.
---@param rank jobrun.EndedRank
---@return integer?
local function suspicion(rank)
  if rank.code ~= 0 and not rank.was_signalled then
    return rank.is_secondary and 3 or 1
  end
  return rank.was_spared and rank.has_traceback and not rank.is_secondary and 2 or nil
end

---@param outcome jobrun.Outcome
---@param ranks jobrun.EndedRank[]
---@return jobrun.EndedRank?
local function find_first(outcome, ranks)
  local first, least
  for _, rank in ipairs(ranks) do
    local level = outcome.runs_programs and suspicion(rank) or rank.rank == outcome.failure.rank and 4 or nil
    if level and (not first or level < least or level == least and rank.at < first.at) then
      first, least = rank, level
    end
  end
  return first
end

---Keeps the end that says most: Lua's tracebacks start with it, and Python's end with it.
---@param message string
---@param keeps_end? boolean
---@return string
local function clipped(message, keeps_end)
  local lines = {}
  for line in message:gmatch("[^\n]+") do
    lines[#lines + 1] = line:match("^\t*")
      .. text.excerpt(line:gsub("^\t*", ""):gsub("\27%[[%d;]*%a", ""):gsub("\t", " "), LONGEST_LINE)
  end
  if #lines <= MOST_LINES then
    return table.concat(lines, "\n")
  end
  local head = keeps_end and 2 or MOST_LINES - 1
  return table.concat(lines, "\n", 1, head)
    .. "\n\t..."
    .. (keeps_end and "\n" .. table.concat(lines, "\n", #lines - MOST_LINES + 4) or "")
end

---@param rank jobrun.EndedRank
---@return string
local function how_it_ended(rank)
  if rank.report then
    return clipped(rank.report)
  end
  local how = rank.was_spared and rank.was_signalled and "raised an error, and did not exit"
    or rank.signal and "killed by " .. verdict.signal_name(rank.signal)
    or ("exited with status %d"):format(rank.code)
  if rank.signal == supervisor.signals.KILL and not rank.was_killed then
    local why = rank.ran_out_of_memory and "as the kernel ran out of memory for its cgroup"
      or "which jobrun did not send"
    how = ("%s, %s; its peak memory was %d MiB"):format(how, why, rank.peak_kib // 1024)
  end
  local frames = survey.frames(rank.stack)
  if frames and rank.signal then
    return clipped(how .. ", at:\n\t" .. table.concat(frames, "\n\t"))
  end
  return clipped(
    rank.words ~= "" and how .. (rank.has_traceback and ":\n" or "; its last lines:\n") .. rank.words or how,
    true
  )
end

---@param cause jobrun.Cause
---@return string
local function headline_of(cause)
  return ("rank %d on %s (pid %d) failed: %s"):format(cause.rank, cause.host, cause.pid, cause.message)
end

---Where each side of a mismatch or a deadlock made its call.
---@param ranks jobrun.EndedRank[]
---@return string?
local function places_of_calls(ranks)
  local places, numbers = {}, {}
  for _, rank in ipairs(ranks) do
    local place = (rank.report or rank.waiting_in) and hang.place(survey.frames(rank.stack))
    if place and not numbers[place] and #places < MOST_PLACES then
      places[#places + 1], numbers[place] = place, {}
    end
    table.insert(numbers[place] or {}, rank.rank)
  end
  for index, place in ipairs(places) do
    places[index] = text.ranks(numbers[place]) .. " at " .. place
  end
  return #places > 1 and table.concat(places, "; ") or nil
end

---@param outcome jobrun.Outcome
---@param ranks jobrun.EndedRank[]
---@param first jobrun.EndedRank
---@return string?
local function of_other_ranks(outcome, ranks, first)
  local failed, ended, early = {}, {}, {}
  for _, rank in ipairs(ranks) do
    if rank ~= first and rank.code ~= 0 then
      table.insert((rank.report or outcome.runs_programs and not rank.was_signalled) and failed or ended, rank.rank)
    elseif rank.code == 0 and first.is_secondary and rank.at < first.at then
      table.insert(early, rank.rank)
    end
  end
  local clauses = {}
  clauses[#clauses + 1] = #early > 0 and text.ranks(early) .. " had exited with status 0" or nil
  clauses[#clauses + 1] = #failed > 0 and text.ranks(failed) .. " failed after it" or nil
  clauses[#clauses + 1] = #ended > 0 and text.ranks(ended) .. (#ended == 1 and " was ended" or " were ended") or nil
  return #clauses > 0 and table.concat(clauses, "; ") or nil
end

---@param headline string
---@param look jobrun.Survey
---@param fallback? jobrun.EndedRank
---@return jobrun.Verdict
local function of_hang(headline, look, fallback)
  local lines, culprit = hang.explain(look)
  table.insert(lines, 1, headline)
  local result, blamed = verdict.without_culprit("failed", TIMED_OUT, table.concat(lines, "\n")), culprit or fallback
  if blamed then
    result.cause.rank, result.cause.host, result.cause.pid = blamed.rank, blamed.host, blamed.pid
  end
  result.lines = lines
  return result
end

---@param outcome jobrun.Outcome
---@param member integer
---@param message string
---@return jobrun.Verdict
local function of_member(outcome, member, message)
  if #outcome.roster == 1 then
    return verdict.without_culprit("failed", 1, message)
  end
  local place, host = roster.place(outcome.roster, member), outcome.roster[member + 1].host
  local who = place.count == place.local_size and ("node %d"):format(place.node) or ("rank %d"):format(place.first)
  local result = verdict.without_culprit(
    "failed",
    1,
    ("%s on %s %s"):format(
      who,
      host,
      outcome.done[member].kind == "lost" and "was lost: " .. message or "failed: " .. message
    )
  )
  result.cause.rank, result.cause.host = place.first, host
  return result
end

---A rank that ends well while others still wait for it is the cause of their errors.
---@param ranks jobrun.EndedRank[]
---@param first jobrun.EndedRank
---@return jobrun.Verdict?
local function of_early_exit(ranks, first)
  local number = tonumber((first.report or ""):match("^[^\n]*rank (%d+) has exited, and rank"))
  for _, rank in ipairs(ranks) do
    if rank.rank == number and rank.code == 0 then
      local message = "it exited with status 0, too early:\n" .. how_it_ended(first)
      local cause = { rank = rank.rank, host = rank.host, pid = rank.pid, message = message }
      return { state = "failed", code = 1, cause = cause, lines = { headline_of(cause) } }
    end
  end
end

---@param outcome jobrun.Outcome
---@param launch table
---@return jobrun.Verdict
local function explain(outcome, launch)
  if outcome.trouble then
    return of_member(outcome, outcome.trouble.member, outcome.trouble.message)
  elseif outcome.stalled then
    local headline = ("no rank wrote anything for %s s; if that is no fault, raise launch.stall_timeout"):format(
      launch.stall_timeout
    )
    return of_hang(headline, outcome.hang or { ranks = {}, silence = 0 })
  end
  local ranks = all_ranks(outcome)
  local first, stop = find_first(outcome, ranks), outcome.stop_signal
  if not first then
    local member = roster.peers(outcome.roster, "")[outcome.failure.rank + 1].member
    return of_member(
      outcome,
      member,
      ("rank %d failed, and its supervisor could not say why"):format(outcome.failure.rank)
    )
  elseif stop and first.code == 128 + stop and not first.report then
    -- A scheduler signals every process, so a rank may die of the stop signal before we hear of it.
    return verdict.stopped_by(stop)
  elseif outcome.hang and first.report then
    return of_hang(("on rank %d, %s"):format(first.rank, first.report:match("^[^\n]*")), outcome.hang, first)
  end
  local cause = { rank = first.rank, host = first.host, pid = first.pid, message = how_it_ended(first) }
  local lines = { headline_of(cause) }
  local is_mutual = cause.message:find("the ranks disagree", 1, true) or cause.message:find("deadlock: ", 1, true)
  lines[#lines + 1] = is_mutual and places_of_calls(ranks) or nil
  lines[#lines + 1] = of_other_ranks(outcome, ranks, first)
  local code = first.reported_code or first.was_signalled and first.was_spared and 1 or first.code
  return of_early_exit(ranks, first)
    or { state = "failed", code = code ~= 0 and code or 1, cause = cause, lines = lines }
end

---@param outcome jobrun.Outcome
---@param launch table
---@param dir? string
---@return jobrun.Verdict
function failure.of(outcome, launch, dir)
  local result = explain(outcome, launch)
  result.log = dir and result.cause.rank and ("%s/rank%d.log"):format(dir, result.cause.rank)
  return result
end

return failure
