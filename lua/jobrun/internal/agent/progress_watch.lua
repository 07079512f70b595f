-- `launch.progress_timeout`, on the leader: tells the coordinator when metrics.jsonl has not grown for that long.
local system = require "jobrun.internal.c.system"

local LOOKS_PER_TIMEOUT, SHORTEST_PAUSE, LONGEST_PAUSE = 10, 0.05, 5

---@param path string
---@return integer?
local function size_of(path)
  local file <close> = io.open(path, "rb")
  return file and file:seek "end"
end

---@param attempt jobrun.Attempt
return function(attempt)
  local limit, path = attempt.work.launch.progress_timeout, attempt.work.log_dir .. "/metrics.jsonl"
  local pause = math.max(SHORTEST_PAUSE, math.min(limit / LOOKS_PER_TIMEOUT, LONGEST_PAUSE))
  local size, looked_at, idle = size_of(path), system.clock(), 0
  local function look()
    local now, earlier_size = system.clock(), size
    -- Time that this process spent suspended doesn't count.
    idle, looked_at = math.min(idle + math.min(now - looked_at, 2 * pause), attempt:unpaused_seconds()), now
    -- A disk that holds up the logs would hold up this thread too.
    if attempt.processes:disk_wait() < pause then
      size = size_of(path) or size
    end
    if size ~= earlier_size then
      idle = 0
    elseif idle >= limit then
      attempt.send { kind = "hung", limit = "progress_timeout" }
    end
    attempt:after("progress", pause, look)
  end
  attempt:after("progress", pause, look)
end
