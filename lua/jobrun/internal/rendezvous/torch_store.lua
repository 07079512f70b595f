-- The TCPStore of torchrun's agent.
local exchange = require "jobrun.internal.rendezvous.exchange"
local loop = require "jobrun.internal.loop"
local net = require "jobrun.internal.c.net"
local user_error = require "jobrun.internal.base.user_error"

local torch_store = {}

-- Its commands, from PyTorch 2.2 on.
local VALIDATE, SET, GET, ADD, WAIT = 0, 1, 3, 4, 6
local MAGIC = 0x3C85F7CE

---@param ask fun(request: string, pattern: string): string
---@param word? string
---@param rank integer
---@return string
local function share_through(ask, word, rank)
  -- The store outlives restarts, and a script may start jobrun twice, so each start has its own key.
  local stem = "/jobrun/" .. (os.getenv("TORCHELASTIC_RESTART_COUNT") or "")
  local turn = ("<i8"):unpack(ask(("<BI4Bs8i8"):pack(VALIDATE, MAGIC, ADD, stem .. "/turn/" .. rank, 1), "^(........)"))
  local key = ("%s/%d"):format(stem, turn)
  local request = ("<BI8s8"):pack(WAIT, 1, key)
  if word then
    request = ("<Bs8s8"):pack(SET, key, word .. "\n") .. request
  end
  ask(request, "^.")
  return ask(("<Bs8"):pack(GET, key), "^........([^\n]*)\n")
end

---@param word? string
---@param seconds number
---@param rendezvous jobrun.Rendezvous
---@return string
function torch_store.share(word, seconds, rendezvous)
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
      shared, problem = user_error.catch(share_through, exchange(fd, who, seconds), word, rendezvous.hello.index)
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
