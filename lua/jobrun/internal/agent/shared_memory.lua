-- Hands the arena from a domain's first supervisor to its others, over a Unix socket.
local board = require "jobrun.internal.c.control"
local events = require "jobrun.internal.loop"
local net = require "jobrun.internal.c.net"
local process = require "jobrun.internal.c.process"

local domain = {}

local PATIENCE_SECONDS = 60
local RETRY_SECONDS = 0.001

---@param fd integer
---@return boolean
local function is_ours(fd)
  return net.ends(fd).peer_user == process.user()
end

---@param listener integer
---@return boolean? was_served
---@return string? problem
local function serve(listener)
  local fd, problem, code = net.accept(listener)
  if not fd then
    return false, code ~= net.EAGAIN and problem or nil
  end
  local was_served = false ---@type boolean?
  if is_ours(fd) then
    was_served, problem = net.pass_descriptor(fd, board.descriptor())
  end
  net.close(fd)
  return was_served, problem
end

---@param name string
---@param count integer
---@param is_cancelled fun(): boolean
---@return string? problem
local function give(name, count, is_cancelled)
  local listener, reason = net.listen(name)
  if listener then
    events.watch(listener, function()
      local was_served, problem = serve(listener)
      if was_served then
        count = count - 1
      end
      reason = problem or reason
    end)
    events.wait_until(function()
      return count == 0 or is_cancelled()
    end, PATIENCE_SECONDS)
    events.close(listener)
  end
  if count > 0 then
    board.destroy()
    return "cannot share memory with the node's other ranks: " .. (reason or "they did not ask for it")
  end
end

---@param name string
---@param is_cancelled fun(): boolean
---@return string? problem
local function take(name, is_cancelled)
  local fd, reason = net.connect(name)
  for _ = 1, PATIENCE_SECONDS // RETRY_SECONDS do
    if fd or events.wait_until(is_cancelled, RETRY_SECONDS) then
      break
    end
    fd, reason = net.connect(name)
  end
  local arena, is_ready
  if fd and is_ours(fd) then
    events.watch(fd, function()
      is_ready = true
    end)
    events.wait_until(function()
      return is_ready or is_cancelled()
    end, PATIENCE_SECONDS)
    arena, reason = net.take_descriptor(fd)
  end
  if fd then
    events.close(fd)
  end
  if not arena then
    return "cannot share memory with the node's first rank: " .. (reason or "it belongs to another user")
  end
  return board.adopt(arena)
end

---@param start jobrun.Start
---@param place jobrun.Placement
---@param number integer The domain's.
---@param is_cancelled fun(): boolean
---@return string? problem
function domain.share(start, place, number, is_cancelled)
  local name, others = ("@jobrun-domain-%s-%d"):format(start.nonce, number), -1
  for _, entry in ipairs(start.roster) do
    others = others + (entry.domain == number and 1 or 0)
  end
  if place.makes_domain then
    return give(name, others, is_cancelled)
  end
  return take(name, is_cancelled)
end

return domain
