-- Clean-up helpers: processes that wait for a rank to end, and then remove its files from /dev/shm.
local process_facts = require "jobrun.internal.agent.process_facts"
local supervisor = require "jobrun.internal.c.supervisor"

local helpers = {}

---@param pid integer
---@return boolean
function helpers.is_helper(pid)
  local words = process_facts.command(pid)
  if words[1] and words[1]:find("torch_shm_manager$") then
    return true
  end
  -- Python's own tracker, and the copies in joblib and multiprocess.
  for index, word in ipairs(words) do
    if words[index - 1] == "-c" and word:find("^from [%w_.]+%.resource_tracker import main") then
      return true
    end
  end
  return false
end

---@param pids integer[]
---@return boolean any Among those and their descendants.
function helpers.any_among(pids)
  for _, pid in ipairs(pids) do
    if helpers.is_helper(pid) or helpers.any_among(supervisor.children(pid)) then
      return true
    end
  end
  return false
end

return helpers
