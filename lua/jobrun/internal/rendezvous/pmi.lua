-- The key-value store of MPICH's launcher, through the PMI-1 wire protocol.
local exchange = require "jobrun.internal.rendezvous.exchange"
local text = require "jobrun.internal.base.text"
local user_error = require "jobrun.internal.base.user_error"

local pmi = {}

local LEAVE_SECONDS = 10

---@param seconds number
---@return fun(request: string, pattern: string): string ask
local function open(seconds)
  return exchange(assert(math.tointeger(tonumber(os.getenv("PMI_FD")))), "the launcher's PMI_FD", seconds)
end

---@param seconds number
---@return fun(command: string): string ask
local function connect(seconds)
  local ask = open(seconds)
  return function(command)
    local answer = ask("cmd=" .. command .. "\n", "^([^\n]*)\n")
    if (answer:match(" rc=(%S+)") or "0") ~= "0" then
      user_error.raise("the launcher's PMI said %s; give --rendezvous", text.quote(answer))
    end
    return answer
  end
end

---@param word? string
---@param seconds number
---@return string
function pmi.share(word, seconds)
  local ask = connect(seconds)
  ask "init pmi_version=1 pmi_subversion=1"
  local entry = ("kvsname=%s key=jobrun-invitation"):format(ask("get_my_kvsname"):match("kvsname=(%S+)"))
  if word then
    ask(("put %s value=%s"):format(entry, word))
  end
  ask "barrier_in"
  return word or ask("get " .. entry):match("value=(%S+)") or ""
end

---Once PMI was used, by jobrun or by MPI, the launcher counts an exit without this as a crash.
---It also fails if it can't deliver its answer, which may come behind one that a rank left unread.
function pmi.leave()
  user_error.catch(open(LEAVE_SECONDS), "cmd=finalize\n", "(cmd=finalize_ack)[^\n]*\n")
end

return pmi
