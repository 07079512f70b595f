-- Tells of errors and deaths in on_error and teardown, which may mean lost work whoever is to blame.
local signal_name = require "jobrun.internal.report.signal_name"
local text = require "jobrun.internal.base.text"

local teardown = {}

local MOST_ERRORS = 3
local LONGEST_LINE = 1000

---@param outcome jobrun.Outcome
---@param keys_of fun(rank: jobrun.EndedRank): string[]
---@return string[] keys Each different one, in the order of their ranks.
---@return table<string, integer[]> ranks_of
local function grouped(outcome, keys_of)
  local keys, ranks_of = {}, {}
  for agent = 0, #outcome.layout - 1 do
    for _, rank in ipairs(outcome.done[agent] and outcome.done[agent].ranks or {}) do
      for _, key in ipairs(keys_of(rank)) do
        if not ranks_of[key] then
          keys[#keys + 1], ranks_of[key] = key, {}
        end
        table.insert(ranks_of[key], rank.rank)
      end
    end
  end
  return keys, ranks_of
end

---@param rank jobrun.EndedRank
---@param cause jobrun.Cause What the report says already.
---@return string[]
local function errors_of(rank, cause)
  local errors = {}
  for line in (rank.closing_errors or ""):gmatch("[^\n]+") do
    if not (cause.rank == rank.rank and cause.message:find(line, 1, true)) then
      table.insert(errors, line)
    end
  end
  return errors
end

---Nothing else would say that this rank saved nothing.
---@param rank jobrun.EndedRank
---@param result jobrun.Result
---@return string? format Of a line, with a place for the ranks.
local function death_of(rank, result)
  local is_stopped = result.state ~= "failed"
  if rank.teardown == "hurried" then
    return "killed %s with SIGKILL at a second Ctrl-C, before teardown was done"
  elseif rank.teardown == "unheard" and is_stopped then
    return "killed %s before teardown, for not heeding the interrupt"
  end
  local is_cause = result.cause and result.cause.rank == rank.rank and not rank.report
  if not rank.teardown or not rank.signal or rank.was_killed or is_cause then
    return nil
  elseif rank.teardown == "begun" then
    return "%s died of " .. signal_name(rank.signal) .. " in teardown"
  elseif is_stopped then
    return "%s died of " .. signal_name(rank.signal) .. " during the stop"
  end
end

---@param outcome jobrun.Outcome
---@param result jobrun.Result It gets the lines.
function teardown.add_lines(outcome, result)
  local formats, dead = grouped(outcome, function(rank)
    return { death_of(rank, result) }
  end)
  for _, format in ipairs(formats) do
    table.insert(result.lines, format:format(text.ranks(dead[format])))
  end
  local errors, failed = grouped(outcome, function(rank)
    return errors_of(rank, result.cause or {})
  end)
  for index = 1, math.min(#errors, MOST_ERRORS) do
    local line = errors[index]
    table.insert(result.lines, ("%s failed %s"):format(text.ranks(failed[line]), text.excerpt(line, LONGEST_LINE)))
  end
  if #errors > MOST_ERRORS then
    table.insert(result.lines, ("the ranks' logs have %s"):format(text.count(#errors - MOST_ERRORS, "more such error")))
  end
end

return teardown
