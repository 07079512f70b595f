-- Asks Slurm what it has in its queue, and what it would take.
local capture = require "jobrun.internal.platform.capture"

local slurm_queue = {}

local MOST_BYTES = 256 * 1024 * 1024
local DEFAULT_ARRAY_SIZE = 1001

---How a submitted run is known in the queue. Its id comes only once the job may be running.
---@class jobrun.Queued
---@field script string
---@field task? integer In an array.
---@field clusters? string As sbatch's flag.

---@param words string[]
---@return string? output
local function ask(words)
  local printed, code = capture(words, MOST_BYTES)
  return code == 0 and printed or nil
end

---@param clusters? string
---@param with_ended? boolean
---@return table<string, true>? jobs By "SCRIPT" and by "TASK SCRIPT".
local function read_queue(clusters, with_ended)
  local words = { "squeue", "--noheader", "--all", "--array", "--format=%K %o" }
  words[#words + 1] = with_ended and "--states=all" or nil
  words[#words + 1] = clusters and "--clusters=" .. tostring(clusters)
  local printed, jobs = ask(words), {}
  for line, script in (printed or ""):gmatch("(%S+ ([^\n]*))") do
    jobs[line], jobs[script] = true, true
  end
  return printed and jobs
end

---Slurm is asked once, however many runs a command looks at.
---@type table<string, table<string, true>|false>
local queues = {}

---@param queued jobrun.Queued
---@return boolean? has_job Nil if Slurm can't be asked.
function slurm_queue.has(queued)
  local key = tostring(queued.clusters)
  if queues[key] == nil then
    queues[key] = read_queue(queued.clusters) or false
  end
  if not queues[key] then
    return nil
  end
  return queues[key][(queued.task and tostring(queued.task) .. " " or "") .. tostring(queued.script)] == true
end

---@param queued jobrun.Queued
---@param with_ended boolean Also the jobs that Slurm still remembers.
---@return boolean? has_job
function slurm_queue.has_now(queued, with_ended)
  local jobs = read_queue(queued.clusters, with_ended)
  return jobs and jobs[queued.script] == true
end

---@return integer tasks The most that an array may have, when it counts from 1.
function slurm_queue.longest_array()
  local config = ask { "scontrol", "show", "config" } or ""
  local size = math.tointeger(tonumber(config:match("\nMaxArraySize%s*=%s*(%d+)"))) or DEFAULT_ARRAY_SIZE
  return math.max(math.min(size - 1, math.tointeger(tonumber(config:match("max_array_tasks=(%d+)"))) or size), 1)
end

return slurm_queue
