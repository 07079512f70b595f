-- Which of the supervisor's children an attempt has left behind. Several attempts may run at once, and the orphans of
-- all come to this one process.
local lazy = require "jobrun.internal.base.lazy"
local supervisor = require "jobrun.internal.c.supervisor"

local process_facts = lazy "jobrun.internal.agent.process_facts"

local orphans = {}

---@type table<jobrun.Attempt, true>
local running = {}

---@param attempt jobrun.Attempt
---@param is_running boolean From its start until its ranks have ended.
function orphans.note_attempt(attempt, is_running)
  running[attempt] = is_running or nil
end

---@param attempt jobrun.Attempt
---@param pid? integer
---@return boolean
local function has_rank(attempt, pid)
  for _, rank in ipairs(attempt.ranks) do
    if pid and rank.pid == pid then
      return true
    end
  end
  return false
end

---One whose origin doesn't show is left to the last attempt that ends.
---@param attempt jobrun.Attempt
---@param pid integer
---@return boolean
local function comes_from(attempt, pid)
  if not next(running) then
    return true
  end
  local group = process_facts.group(pid)
  for other in pairs(running) do
    if has_rank(other, pid) or has_rank(other, group) then
      return false
    end
  end
  if has_rank(attempt, pid) or has_rank(attempt, group) then
    return true
  end
  local dir = attempt.work.log_dir
  return dir ~= nil and process_facts.variable(pid, "JOBRUN_DIR") == dir
end

---@param attempt jobrun.Attempt It is no longer running.
---@param spared table<integer, true> By pid.
---@return fun(): integer[] find Gives those that are there now.
function orphans.finder(attempt, spared)
  -- A dying process shows no variables, and must still be waited for: its children come next.
  local known = {}
  return function()
    local pids, found = {}, {}
    for _, pid in ipairs(supervisor.children()) do
      if not spared[pid] and (known[pid] or comes_from(attempt, pid)) then
        table.insert(pids, pid)
        found[pid] = true
      end
    end
    known = found
    return pids
  end
end

return orphans
