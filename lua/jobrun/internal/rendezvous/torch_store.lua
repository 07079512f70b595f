-- The TCPStore of torchrun's agent.
local exchange = require "jobrun.internal.rendezvous.exchange"
local loop = require "jobrun.internal.loop"
local net = require "jobrun.internal.c.net"
local user_error = require "jobrun.internal.base.user_error"

local torch_store = {}

-- Its commands, from PyTorch 2.2 on.
local VALIDATE, SET, GET, WAIT = 0, 1, 3, 6
local MAGIC = 0x3C85F7CE
-- The store outlives restarts, which its agents count differently. So there is one key, and it may be stale.
local KEY = "/jobrun/leader"

torch_store.may_be_stale = true

---@param ask fun(request: string, pattern: string): string
---@param word? string
---@return string
local function share_through(ask, word)
  local request = ("<BI8s8"):pack(WAIT, 1, KEY)
  if word then
    request = ("<Bs8s8"):pack(SET, KEY, word .. "\n") .. request
  end
  ask(("<BI4"):pack(VALIDATE, MAGIC) .. request, "^.")
  return ask(("<Bs8"):pack(GET, KEY), "^........([^\n]*)\n")
end

---@param word? string
---@param seconds number
---@return string
function torch_store.share(word, seconds)
  local host, port = os.getenv("MASTER_ADDR") or "", math.tointeger(tonumber(os.getenv("MASTER_PORT")))
  local who = ("torchrun's store at %s:%s"):format(host, port)
  local addresses, problem = net.resolve(host)
  if not addresses then
    return user_error.raise("cannot find %s: %s; give --rendezvous", who, problem)
  end
  for _, address in ipairs(addresses) do
    local fd, reason = net.connect(address, port)
    if fd then
      local shared
      shared, problem = user_error.catch(share_through, exchange(fd, who, seconds), word)
      loop.close(fd)
      if shared then
        return shared
      end
    else
      problem = ("cannot reach %s: %s; give --rendezvous"):format(who, reason)
    end
  end
  return user_error.raise("%s", problem)
end

return torch_store
