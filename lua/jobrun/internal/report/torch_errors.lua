-- What PyTorch's errors say of the other ranks. They have no kinds, so their words are searched.
local stderr_tail = require "jobrun.internal.report.stderr_tail"
local text = require "jobrun.internal.base.text"

local torch_errors = {}

local LONGEST_LINE = 300

-- From gloo, NCCL's watchdog, and the store in init_process_group.
local TIMED_OUT = {
  "Timed out waiting %d+ms for %a+ operation to complete",
  "Watchdog caught collective operation timeout[^\n]*",
  "Timed out after %d+ seconds waiting for clients[^\n]*",
  "wait timeout after %d+ms",
  "DistStoreError: Socket Timeout",
  "The client socket has timed out after[^\n]*",
  "failed to pass monitoredBarrier in %d+ ms",
}
local WRONG_SIZE = "op%.preamble%.length <= op%.nbytes"

---@param written string
---@return string last_error Its last traceback, if nothing much has followed that; or else all.
local function last_error(written)
  local tail = stderr_tail.read(written)
  return tail.has_traceback and tail.text or written
end

---@param written string A rank's report, or the end of its stderr.
---@return string? cause If the rank failed because others didn't come, or came with something else.
---@return boolean? has_timed_out
function torch_errors.cause(written)
  written = last_error(written)
  for _, pattern in ipairs(TIMED_OUT) do
    local found = written:match(pattern)
    if found then
      return "PyTorch gave up: " .. text.excerpt(found, LONGEST_LINE), true
    end
  end
  if written:find(WRONG_SIZE) then
    return "gloo got a longer message than it expected, so the ranks' tensors differ in size", false
  end
end

---@param written string
---@return boolean ends_wait The error only ended a wait for other ranks.
function torch_errors.ends_wait(written)
  return torch_errors.cause(written) ~= nil or stderr_tail.read(written).is_secondary
end

return torch_errors
