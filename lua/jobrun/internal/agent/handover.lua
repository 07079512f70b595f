-- Hands the arena from a domain's first agent to its others, over a Unix socket. Both sides run in a task.
local control = require "jobrun.internal.c.control"
local loop = require "jobrun.internal.loop"
local net = require "jobrun.internal.c.net"
local process = require "jobrun.internal.c.process"

local handover = {}

local PATIENCE_SECONDS = 60
local RETRY_SECONDS = 0.001

---@param fd integer
---@return boolean
local function is_ours(fd)
  return net.ends(fd).peer_user == process.user()
end

---@param listener integer
---@param made jobrun.Control
---@return boolean? was_served
---@return string? problem
local function serve(listener, made)
  local fd, problem, code = net.accept(listener)
  if code == net.EAGAIN then
    return false
  elseif not fd then
    return false, problem
  end
  local was_served = false ---@type boolean?
  if is_ours(fd) then
    was_served, problem = net.pass_descriptor(fd, made:descriptor())
  end
  net.close(fd)
  return was_served, problem
end

---@param name string
---@param made jobrun.Control
---@param count integer How many will ask.
---@param is_cancelled fun(): boolean
---@return string? problem
function handover.give(name, made, count, is_cancelled)
  local listener, reason = net.listen(name)
  if listener then
    loop.watch(listener, function()
      local was_served, problem = serve(listener, made)
      if was_served then
        count = count - 1
      end
      reason = problem or reason
    end)
    loop.wait_until(function()
      return count == 0 or is_cancelled()
    end, PATIENCE_SECONDS)
    loop.close(listener)
  end
  if count > 0 then
    return "cannot share memory with the node's other ranks: " .. (reason or "they did not ask for it")
  end
end

---@param name string
---@param is_cancelled fun(): boolean
---@return jobrun.Control? control
---@return string? problem
function handover.take(name, is_cancelled)
  local fd, reason = net.connect(name)
  for _ = 1, PATIENCE_SECONDS // RETRY_SECONDS do
    if fd or loop.wait_until(is_cancelled, RETRY_SECONDS) then
      break
    end
    fd, reason = net.connect(name)
  end
  local arena, is_ready
  if fd and is_ours(fd) then
    loop.watch(fd, function()
      is_ready = true
    end)
    loop.wait_until(function()
      return is_ready or is_cancelled()
    end, PATIENCE_SECONDS)
    arena, reason = net.take_descriptor(fd)
  end
  if fd then
    loop.close(fd)
  end
  if not arena then
    return nil, "cannot share memory with the node's first rank: " .. (reason or "it belongs to another user")
  end
  return control.adopt(arena)
end

return handover
