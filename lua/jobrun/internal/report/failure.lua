-- The one short report of a failed attempt: who failed first, why, and what became of the others.
local frames = require "jobrun.internal.report.frames"
local hang = require "jobrun.internal.report.hang"
local layouts = require "jobrun.internal.plan.layout"
local signal_name = require "jobrun.internal.report.signal_name"
local text = require "jobrun.internal.base.text"

local failure = {}

local KILL, TIMED_OUT = 9, 124
local MOST_LINES = 10
local LONGEST_LINE = 1000
local MOST_PLACES = 4
local STALLS = {
  stall_timeout = "no rank wrote anything for %s s",
  hang_timeout = "a collective of PyTorch's has waited for %s s",
  progress_timeout = "no metrics were logged for %s s",
}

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
  elseif keeps_end then
    return table.concat(lines, "\n", 1, 2) .. "\n\t...\n" .. table.concat(lines, "\n", #lines - MOST_LINES + 4)
  end
  return table.concat(lines, "\n", 1, MOST_LINES - 1) .. "\n\t..."
end

---@param rank jobrun.EndedRank
---@return string
local function exit_of(rank)
  if rank.was_spared and rank.was_signalled then
    return "raised an error, and did not exit"
  elseif not rank.signal then
    return ("exited with status %d"):format(rank.code)
  elseif rank.signal ~= KILL or rank.was_killed then
    return "killed by " .. signal_name(rank.signal)
  end
  local why = "which jobrun did not send"
  if rank.failure_kind == "memory" then
    why = "as the kernel ran out of memory for its cgroup"
  end
  return ("killed by SIGKILL, %s; its peak memory was %d MiB"):format(why, (rank.peak_kib or 0) // 1024)
end

---@param rank jobrun.EndedRank
---@return string
local function how_it_ended(rank)
  if rank.report then
    return clipped(rank.report)
  end
  local how, stack = exit_of(rank), frames.of_lua(rank.stack)
  if rank.python_stack and rank.signal and not rank.has_traceback then
    how = ("%s, at %s"):format(how, hang.place(rank.python_stack) or rank.python_stack[1])
  end
  if stack and rank.signal then
    return clipped(how .. ", at:\n\t" .. table.concat(stack, "\n\t"))
  elseif (rank.stderr_tail or "") == "" then
    return how
  end
  return clipped(how .. (rank.has_traceback and ":\n" or "; its last lines:\n") .. rank.stderr_tail, true)
end

---@param rank jobrun.EndedRank
---@param kind jobrun.CauseKind
---@param code integer
---@param message string
---@return jobrun.Result
local function blaming(rank, kind, code, message)
  local cause = { kind = kind, rank = rank.rank, host = rank.host, pid = rank.pid, message = message }
  local headline = ("rank %d on %s (pid %d) failed: %s"):format(rank.rank, rank.host, rank.pid, message)
  return { state = "failed", code = code, cause = cause, lines = { headline } }
end

---Where each side of a mismatch or a deadlock made its call.
---@param ranks jobrun.EndedRank[]
---@param fault string
---@return string?
local function places_of_calls(ranks, fault)
  local places, numbers = {}, {}
  for _, rank in ipairs(ranks) do
    local place = fault == "mismatch" and rank.mismatch_at
      or (rank.report or rank.waiting_in) and hang.place(frames.of_lua(rank.stack))
    if place and not numbers[place] and #places < MOST_PLACES then
      places[#places + 1], numbers[place] = place, {}
    end
    if numbers[place] then
      table.insert(numbers[place], rank.rank)
    end
  end
  for index, place in ipairs(places) do
    places[index] = text.ranks(numbers[place]) .. " at " .. place
  end
  if #places > 1 then
    return table.concat(places, "; ")
  end
end

---@param ranks jobrun.EndedRank[]
---@param first jobrun.EndedRank
---@return string?
local function of_other_ranks(ranks, first)
  local failed, ended, early = {}, {}, {}
  for _, rank in ipairs(ranks) do
    if rank ~= first and rank.code ~= 0 then
      local failed_by_itself = rank.report or rank.suspicion == "own" or rank.suspicion == "secondary"
      table.insert(failed_by_itself and failed or ended, rank.rank)
    elseif rank.code == 0 and first.suspicion == "secondary" and rank.at < first.at then
      table.insert(early, rank.rank)
    end
  end
  local clauses = {}
  if #early > 0 then
    table.insert(clauses, text.ranks(early) .. " had exited with status 0")
  end
  if #failed > 0 then
    table.insert(clauses, text.ranks(failed) .. " failed after it")
  end
  if #ended > 0 then
    table.insert(clauses, text.ranks(ended) .. (#ended == 1 and " was ended" or " were ended"))
  end
  if #clauses > 0 then
    return table.concat(clauses, "; ")
  end
end

---@param headline string
---@param states jobrun.RankStates
---@param fallback? jobrun.EndedRank
---@return jobrun.Result
local function of_hang(headline, states, fallback)
  local lines, culprit = hang.explain(states)
  table.insert(lines, 1, headline)
  local cause, blamed = { kind = "timeout", message = table.concat(lines, "\n") }, culprit or fallback
  if blamed then
    cause.rank, cause.host, cause.pid = blamed.rank, blamed.host, blamed.pid
  end
  return { state = "failed", code = TIMED_OUT, cause = cause, lines = lines }
end

---@param trouble jobrun.Trouble
---@param layout jobrun.LayoutEntry[]
---@return jobrun.Result
local function of_agent(trouble, layout)
  local cause = { kind = "node", message = trouble.message }
  if trouble.is_hooks then
    local entry = layout[trouble.agent + 1]
    cause.kind, cause.host = "hook", entry.host
    cause.message = ("node %d (%s): %s"):format(entry.node, entry.host, clipped(trouble.message))
  elseif #layout > 1 then
    local assignment = layouts.assignment(layout, trouble.agent)
    local who = "rank " .. assignment.first
    if assignment.count == assignment.local_size then
      who = "node " .. assignment.node
    end
    cause.rank, cause.host = assignment.first, layout[trouble.agent + 1].host
    cause.message = ("%s on %s %s: %s"):format(
      who,
      cause.host,
      trouble.was_lost and "was lost" or "failed",
      cause.message
    )
  end
  return { state = "failed", code = 1, cause = cause, lines = { cause.message } }
end

---@param first jobrun.EndedRank
---@param ranks jobrun.EndedRank[]
---@return jobrun.Result
local function of_rank(first, ranks)
  local code = first.reported_code or first.code
  if code == 0 or first.was_spared and first.was_signalled and not first.reported_code then
    code = 1
  end
  local result = blaming(first, first.failure_kind or "exit", code, how_it_ended(first))
  result.is_permanent = first.is_permanent
  if first.fault == "mismatch" or first.fault == "deadlock" then
    result.lines[2] = places_of_calls(ranks, first.fault)
  end
  result.lines[#result.lines + 1] = of_other_ranks(ranks, first)
  return result
end

---@param finding jobrun.Finding Of any kind but a stop.
---@param layout jobrun.LayoutEntry[]
---@param launch table
---@return jobrun.Result
function failure.describe(finding, layout, launch)
  if finding.kind == "agent" then
    return of_agent(finding.trouble, layout)
  elseif finding.kind == "stall" then
    local what = STALLS[finding.limit]:format(launch[finding.limit])
    return of_hang(("%s; if that is no fault, raise launch.%s"):format(what, finding.limit), finding.states)
  end
  local first = assert(finding.first)
  if finding.kind == "hang" and first.torch_cause then
    local result = of_hang(("on rank %d, %s"):format(first.rank, first.torch_cause), finding.states, first)
    result.code, result.cause.kind = first.reported_code or first.code, first.failure_kind
    return result
  elseif finding.kind == "hang" then
    return of_hang(("on rank %d, %s"):format(first.rank, first.report:match("^[^\n]*")), finding.states, first)
  elseif finding.kind == "early_exit" then
    return blaming(finding.exited, "exit", 1, "it exited with status 0, too early:\n" .. how_it_ended(first))
  end
  return of_rank(first, finding.ranks)
end

return failure
