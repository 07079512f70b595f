-- Tells of errors in on_error and teardown, which may mean lost work whoever is to blame.
local text = require "jobrun.base.text"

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

---After a stop, nothing else would say that these ranks saved nothing.
---@param outcome jobrun.Outcome
---@param result jobrun.Verdict Gets the line.
function closing.add_deaf_ranks(outcome, result)
  local deaf = {}
  for index = 0, #outcome.roster - 1 do
    local done = outcome.done[index] or {}
    for _, rank in ipairs(done.ranks or {}) do
      if rank.was_deaf then
        table.insert(deaf, rank.rank)
      end
    end
  end
  if #deaf > 0 then
    table.insert(result.lines, ("killed %s before teardown, for not heeding the interrupt"):format(text.ranks(deaf)))
  end
end

return closing
