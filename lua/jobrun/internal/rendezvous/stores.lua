-- The launchers' own key-value stores. With each, rank 0 gives one word and the others get it.
local events = require "jobrun.internal.loop"
local lazy = require "jobrun.internal.base.lazy"
local net = require "jobrun.internal.c.net"
local text = require "jobrun.internal.base.text"
local user_error = require "jobrun.internal.base.user_error"

local supervisor = lazy "jobrun.internal.c.supervisor"
local system = lazy "jobrun.internal.c.system"

local stores = {}

local SECONDS_TO_LEAVE = 5

---A conversation on a socket, one step at a time.
---@param fd integer
---@param who string
---@param seconds number
---@return fun(request: string, pattern: string): string ask Returns the pattern's capture.
local function converse(fd, who, seconds)
  local heard = ""
  return function(request, pattern)
    local problem
    events.watch(fd, function()
      local written, bytes
      written, problem = net.write(fd, request)
      if written then
        request, bytes, problem = request:sub(written + 1), net.read(fd)
        heard = heard .. (bytes or "")
      end
      if request == "" then
        supervisor.watch(fd, false)
      end
    end, true)
    events.wait_until(function()
      return problem or request == "" and heard:find(pattern)
    end, seconds)
    supervisor.unwatch(fd)
    local _, last, answer = heard:find(pattern)
    if not last or request ~= "" then
      user_error.raise(
        "no address came through %s: %s; give --rendezvous",
        who,
        problem or "launch.join_timeout has passed"
      )
    end
    heard = heard:sub(last + 1)
    return answer
  end
end

---The PMI-1 wire protocol of MPICH's launcher.
---@param word? string
---@param seconds number
---@return string
function stores.pmi(word, seconds)
  local fd = assert(math.tointeger(tonumber(os.getenv("PMI_FD"))))
  local converser = converse(fd, "the launcher's PMI_FD", seconds)
  local function ask(command)
    local answer = converser("cmd=" .. command .. "\n", "^([^\n]*)\n")
    return (answer:match(" rc=(%S+)") or "0") == "0" and answer
      or user_error.raise("the launcher's PMI said %s; give --rendezvous", text.quote(answer))
  end
  ask "init pmi_version=1 pmi_subversion=1"
  local place = ("kvsname=%s key=jobrun-invitation"):format(ask("get_my_kvsname"):match("kvsname=(%S+)"))
  if word then
    ask(("put %s value=%s"):format(place, word))
  end
  ask "barrier_in"
  return word or ask("get " .. place):match("value=(%S+)") or ""
end

---Once PMI was used, by jobrun or by MPI, the launcher counts an exit without this as a crash.
function stores.leave_pmi()
  pcall(converse(assert(math.tointeger(tonumber(os.getenv("PMI_FD")))), "", 1), "cmd=finalize\n", "\n")
end

---The socket to this task's PMIx client, which stays until the job is over.
---@type integer?
local pmix_client

---@param word? string
---@param seconds number
---@return string
function stores.pmix(word, seconds)
  -- This store keeps no count of a node's clients, of which each task has two once MPI has started.
  system.setenv("PMIX_MCA_gds", "hash")
  local fd, problem = net.start_pmix(word)
  if fd then
    local answer = converse(fd, "the launcher", seconds)("", "^([^\n]*)\n")
    pmix_client = fd
    if answer:sub(1, 1) == "+" then
      return answer:sub(2)
    end
    problem = answer:sub(2)
  end
  return user_error.raise("no address came through the launcher: %s; give --rendezvous", problem) or ""
end

---As with PMI, the launcher counts an exit without this as a crash.
function stores.leave_pmix()
  local fd, has_left = pmix_client, false
  if not fd then
    return
  end
  pmix_client = nil
  if net.write(fd, "\n") then
    events.watch(fd, function()
      has_left = true
    end)
    events.wait_until(function()
      return has_left
    end, SECONDS_TO_LEAVE)
  end
  events.close(fd)
end

-- The commands of PyTorch's TCPStore, from version 2.2 on.
local VALIDATE, SET, GET, ADD, WAIT = 0, 1, 3, 4, 6
local MAGIC = 0x3C85F7CE

---@param word? string
---@param seconds number
---@param rank integer
---@return string
function stores.torch(word, seconds, rank)
  local host, port = os.getenv("MASTER_ADDR") or "", math.tointeger(tonumber(os.getenv("MASTER_PORT")))
  local who = ("torchrun's store at %s:%s"):format(host, port)
  local addresses, problem = net.resolve(host)
  if not addresses then
    user_error.raise("cannot find %s: %s; give --rendezvous", who, problem)
  end
  for _, address in ipairs(addresses or {}) do
    local fd, reason = net.connect(address, port)
    local shared
    shared, problem = user_error.catch(function()
      local ask = converse(fd or user_error.raise("cannot reach %s: %s; give --rendezvous", who, reason), who, seconds)
      -- The store outlives restarts, and a script may start jobrun twice, so each start has its own key.
      local stem = "/jobrun/" .. (os.getenv("TORCHELASTIC_RESTART_COUNT") or "")
      local turn = ("<i8"):unpack(
        ask(("<BI4Bs8i8"):pack(VALIDATE, MAGIC, ADD, stem .. "/turn/" .. rank, 1), "^(........)")
      )
      local key = ("%s/%d"):format(stem, turn)
      ask((word and ("<Bs8s8"):pack(SET, key, word .. "\n") or "") .. ("<BI8s8"):pack(WAIT, 1, key), "^.")
      return ask(("<Bs8"):pack(GET, key), "^........([^\n]*)\n")
    end)
    if fd then
      events.close(fd)
    end
    if shared then
      return shared
    end
  end
  return user_error.raise("%s", problem) or ""
end

return stores
