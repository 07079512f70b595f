-- Restarts for as long as each attempt gets further than the one before.
local furthest, before = 0, 0

local function on_output(_, line)
  furthest = math.max(furthest, tonumber(line:match "^step (%d+)") or 0)
end

local function on_failure()
  local has_progressed = furthest > before
  before = furthest
  return has_progressed and "restart" or "fail"
end

return {
  extends = "latest_checkpoint.lua",
  hooks = { job = { on_output = on_output, on_failure = on_failure } },
}
