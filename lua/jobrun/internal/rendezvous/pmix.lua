-- The key-value store of Open MPI's launcher, through a PMIx client that is a process of its own.
local exchange = require "jobrun.internal.rendezvous.exchange"
local loop = require "jobrun.internal.loop"
local net = require "jobrun.internal.c.net"
local system = require "jobrun.internal.c.system"
local user_error = require "jobrun.internal.base.user_error"

local pmix = {}

local SECONDS_TO_LEAVE = 5

---As with PMI, the launcher counts an exit without this as a crash.
---@param fd integer
local function leave(fd)
  local has_left = false
  if net.write(fd, "\n") then
    loop.watch(fd, function()
      has_left = true
    end)
    loop.wait_until(function()
      return has_left
    end, SECONDS_TO_LEAVE)
  end
  loop.close(fd)
end

---@param word? string
---@param seconds number
---@param rendezvous jobrun.Rendezvous It keeps the client until the job is over.
---@return string
function pmix.share(word, seconds, rendezvous)
  -- This store keeps no count of a node's clients, of which each task has two once MPI has started.
  system.setenv("PMIX_MCA_gds", "hash")
  local client, problem = net.start_pmix(word)
  if client then
    local answer = exchange(client.fd, "the launcher", seconds)("", "^([^\n]*)\n")
    rendezvous.children[client.pid] = true
    rendezvous:on_close(function()
      leave(client.fd)
    end)
    if answer:sub(1, 1) == "+" then
      return answer:sub(2)
    end
    problem = answer:sub(2)
  end
  return user_error.raise(
    "no address came through the launcher: %s; give --rendezvous, or set MASTER_ADDR and MASTER_PORT",
    problem
  )
end

return pmix
