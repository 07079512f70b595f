-- Tells of errors and deaths in on_error and teardown, which may mean lost work whoever is to blame.
local text = require "jobrun.internal.base.text"
local verdict = require "jobrun.internal.report.result"

local closing = {}

local MOST_ERRORS = 3
local LONGEST_LINE = 1000

---@param outcome jobrun.Outcome
---@param cause? jobrun.Cause What the report says already.
---@return string[] errors Each different one, in the order of their ranks.
---@return table<string, integer[]> ranks_of
local function gather(outcome, cause)
  local errors, ranks_of = {}, {}
  for index = 0, #outcome.roster - 1 do
    local done = outcome.done[index] or {}
    for _, rank in ipairs(done.ranks or {}) do
      for line in (rank.closing_errors or ""):gmatch("[^\n]+") do
        local is_known = cause and cause.rank == rank.rank and cause.message:find(line, 1, true)
        if not is_known then
          if not ranks_of[line] then
            errors[#errors + 1], ranks_of[line] = line, {}
          end
          table.insert(ranks_of[line], rank.rank)
        end
      end
    end
  end
  return errors, ranks_of
end

---@param outcome jobrun.Outcome
---@param result jobrun.Verdict Gets the lines.
function closing.add_errors(outcome, result)
  local errors, ranks_of = gather(outcome, result.cause)
  for index = 1, math.min(#errors, MOST_ERRORS) do
    local line = errors[index]
    table.insert(result.lines, ("%s failed %s"):format(text.ranks(ranks_of[line]), text.excerpt(line, LONGEST_LINE)))
  end
  if #errors > MOST_ERRORS then
    table.insert(result.lines, ("the ranks' logs have %s"):format(text.count(#errors - MOST_ERRORS, "more such error")))
  end
end

---@param rank jobrun.RankOutcome
---@param result jobrun.Verdict
---@return string? format Of a line, with a place for the ranks.
local function death_of(rank, result)
  local is_stopped = result.state == "stopped"
  if rank.was_hurried then
    return "killed %s with SIGKILL at a second Ctrl-C, before teardown was done"
  elseif rank.was_deaf and is_stopped then
    return "killed %s before teardown, for not heeding the interrupt"
  end
  local is_cause = result.cause and result.cause.rank == rank.rank and not rank.report
  if not rank.signal or rank.was_killed or is_cause then
    return nil
  elseif rank.was_closing then
    return "%s died of " .. verdict.signal_name(rank.signal) .. " in teardown"
  elseif is_stopped then
    return "%s died of " .. verdict.signal_name(rank.signal) .. " during the stop"
  end
end

---Nothing else would say that these ranks saved nothing.
---@param outcome jobrun.Outcome
---@param result jobrun.Verdict Gets the lines.
function closing.add_deaths(outcome, result)
  local formats, ranks_of = {}, {}
  for index = 0, #outcome.roster - 1 do
    local done = outcome.done[index] or {}
    for _, rank in ipairs(done.ranks or {}) do
      local format = death_of(rank, result)
      if format then
        if not ranks_of[format] then
          formats[#formats + 1], ranks_of[format] = format, {}
        end
        table.insert(ranks_of[format], rank.rank)
      end
    end
  end
  for _, format in ipairs(formats) do
    table.insert(result.lines, format:format(text.ranks(ranks_of[format])))
  end
end

return closing
