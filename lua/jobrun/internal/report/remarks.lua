-- What else went wrong in an attempt, however it ended: logs that are incomplete, and processes that would not end.
local text = require "jobrun.internal.base.text"

local MOST_HOSTS = 5

---@param survivors jobrun.Survivor[]
---@param host string
---@return string
local function of_survivors(survivors, host)
  local names = {}
  for index, survivor in ipairs(survivors) do
    if survivor.rank then
      names[index] = ("rank %d (pid %d)"):format(survivor.rank, survivor.pid)
    else
      names[index] = "pid " .. survivor.pid
    end
  end
  local line = "warning: some of the job's processes could not be ended on %s, even by SIGKILL, and were left: %s"
  return line:format(host, text.series(names))
end

---@param outcome jobrun.Outcome
---@param launch table
---@return string[] lines
return function(outcome, launch)
  local killed, unlogged, log_error, hosts = {}, {}, nil, {}
  for index, entry in ipairs(outcome.layout) do
    local done = outcome.done[index - 1] or { ranks = {}, survivors = {}, log_errors = {} }
    for _, rank in ipairs(done.ranks) do
      if done.grace_ran_out and rank.was_killed then
        table.insert(killed, rank.rank)
      end
    end
    for rank, reason in pairs(done.log_errors) do
      unlogged[#unlogged + 1], log_error = rank, reason
    end
    if done.survivors[1] then
      table.insert(hosts, of_survivors(done.survivors, entry.host))
    end
  end
  local lines = {}
  if log_error then
    table.sort(unlogged)
    table.insert(lines, ("warning: the log of %s is incomplete: %s"):format(text.ranks(unlogged), log_error))
  end
  if #killed > 0 then
    local line = "killed %s, still running after %s s; raise launch.grace to wait longer"
    table.insert(lines, line:format(text.ranks(killed), launch.grace))
  end
  table.move(hosts, 1, math.min(#hosts, MOST_HOSTS), #lines + 1, lines)
  if #hosts > MOST_HOSTS then
    table.insert(lines, ("warning: processes were left on %s"):format(text.count(#hosts - MOST_HOSTS, "more node")))
  end
  return lines
end
