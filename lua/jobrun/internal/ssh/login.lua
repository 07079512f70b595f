-- Logs in to a host, and gets this build of jobrun running there as a relay.
local link = require "jobrun.internal.wire.link"
local loop = require "jobrun.internal.loop"
local net = require "jobrun.internal.c.net"
local process = require "jobrun.internal.c.process"
local relay = require "jobrun.internal.ssh.relay"
local supervisor = require "jobrun.internal.c.supervisor"
local system = require "jobrun.internal.c.system"
local text = require "jobrun.internal.base.text"
local this_binary = require "jobrun.internal.platform.this_binary"

local login = {}

local SECONDS_OF_SILENCE = 20
local LONGEST_TAIL = 4096

-- After the user's own, since ssh takes an option's first value.
local OPTIONS = { "-T", "-o", "BatchMode=yes", "-o", "ConnectTimeout=5" }

-- All that the host's shell gets. It is one line without !, \ or ', so that csh and fish pass it on too.
-- The copy has no name by the time it has any content, so nothing can be left of it.
local SCRIPT = ([[
IFS= read -r own; read -r id size;
for j in "$own" "$(command -v jobrun)"; do
  [ "$("$j" --build-id 2>/dev/null </dev/null)" = "$id" ] && exec "$j" --ssh-node;
done;
for d in "${XDG_RUNTIME_DIR:-/tmp}" "${TMPDIR:-/tmp}" /tmp /dev/shm "$HOME"; do
  j=$(mktemp "$d/jobrun.XXXXXXXX" 2>/dev/null) || continue;
  chmod 700 "$j";
  if [ -x "$j" ]; then
    exec 3<"$j" 4>"$j"; rm -f "$j";
    echo; echo "jobrun: send a copy for $(uname -m)";
    head -c "$size" >&4 || exit; exec 4>&-;
    exec /proc/self/fd/3 --ssh-node;
  fi;
  rm -f "$j";
done;
echo "it has no jobrun of this build, and no folder in which a copy could run" >&2; exit 1]]):gsub("\n *", " ")

local HINTS = {
  { "Permission denied (", "jobrun types no password: set up a key, so that `ssh %s true` asks nothing" },
  { "Host key verification failed", "run `ssh %s true` once, and check the key" },
}

---One ssh process.
---@class jobrun.Login
---@field link? jobrun.Link To the relay, once that is ready.
---@field exit? jobrun.ProcessEvent ssh's.
---@field package child jobrun.PipedChild
---@field package said string The end of its stderr.
---@field package is_reading_stderr boolean
local Login = {}
Login.__index = Login

---@package
function Login:read_stderr()
  local piece = net.read(self.child.stderr)
  self.said = (self.said .. (piece or "")):sub(-LONGEST_TAIL)
  if not piece then
    self.is_reading_stderr = false
    loop.close(self.child.stderr)
  end
end

---In a task.
---@param seconds number How long ssh gets to end by itself.
---@return string? last_words
function Login:close(seconds)
  local function has_exited()
    return self.exit
  end
  if not loop.wait_until(has_exited, seconds) then
    process.signal(self.child.pid, supervisor.signals.KILL)
  end
  if self.is_reading_stderr then
    self:read_stderr()
  end
  if self.is_reading_stderr then
    loop.close(self.child.stderr)
  end
  if self.link then
    self.link:close()
  else
    loop.close(self.child.stdin)
    loop.close(self.child.stdout)
  end
  local last
  for line in self.said:gmatch("[^\r\n]+") do
    last = line:find("%S") and line or last
  end
  return last and text.excerpt(text.trim(last):gsub("^ssh: ", ""):gsub("%.$", ""), 300)
end

---@type string?
local binary

---@class jobrun.Bootstrap
---@field heard string The end of the host's stdout, where a login script may print too.
---@field unsent string
---@field sent integer Of that.
---@field steps integer It counts up while anything moves.
---@field has_copied? boolean
---@field outcome? "ready"|"ended"|"foreign"
---@field processor? string

---@param child jobrun.PipedChild
---@param state jobrun.Bootstrap
local function send_rest(child, state)
  state.sent = state.sent + (net.write(child.stdin, state.unsent, state.sent) or #state.unsent - state.sent)
  state.steps = state.steps + 1
  if state.sent == #state.unsent then
    return loop.unwatch(child.stdin)
  end
  loop.watch(child.stdin, function()
    send_rest(child, state)
  end, true)
end

---@param child jobrun.PipedChild
---@param state jobrun.Bootstrap
local function read_stdout(child, state)
  local piece = net.read(child.stdout)
  state.heard = (state.heard .. (piece or "")):sub(-LONGEST_TAIL)
  state.processor = state.processor or state.heard:match("\njobrun: send a copy for ([^\n]*)\n")
  if not piece or state.heard:find(relay.GREETING, 1, true) then
    state.outcome = piece and "ready" or "ended"
  elseif state.processor and state.processor ~= system.processor() then
    state.outcome = "foreign"
  elseif state.processor and not state.has_copied then
    binary = binary or this_binary.read()
    state.has_copied, state.unsent, state.sent = true, binary, 0
    send_rest(child, state)
  end
  if state.outcome then
    loop.unwatch(child.stdout)
  end
end

---In a task.
---@param child jobrun.PipedChild
---@return jobrun.Bootstrap
local function bootstrap(child)
  local path = (system.read_link("/proc/self/exe") or ""):match("^[^\n]*")
  local opening = ("%s\n%s %d\n"):format(path, this_binary.id(), this_binary.size())
  ---@type jobrun.Bootstrap
  local state = { heard = "", unsent = opening, sent = 0, steps = 0 }
  loop.watch(child.stdout, function()
    read_stdout(child, state)
  end)
  send_rest(child, state)
  repeat
    local steps = state.steps
    loop.wait_until(function()
      return state.outcome or state.steps > steps
    end, SECONDS_OF_SILENCE)
  until state.outcome or state.steps == steps
  return state
end

---@param host string
---@param state jobrun.Bootstrap
---@param last_words? string
---@param exit? jobrun.ProcessEvent
---@return string
local function explain(host, state, last_words, exit)
  local reason = last_words or exit and ("ssh ended with status %d"):format(exit.code) or "ssh ended"
  if state.outcome == "foreign" then
    local message = "it is %s and this machine is %s, so no copy of this jobrun runs there; start it once on each node"
    return message:format(text.excerpt(assert(state.processor)), system.processor())
  elseif not state.outcome then
    return ("the login gave no answer for %d s; try `ssh %s true`"):format(SECONDS_OF_SILENCE, host)
  elseif state.has_copied then
    return ("a copy of this jobrun can't run there: %s; install what it lacks"):format(reason)
  end
  for _, hint in ipairs(HINTS) do
    if reason:find(hint[1], 1, true) then
      return reason .. "; " .. hint[2]:format(host)
    end
  end
  return reason
end

---In a task.
---@param command string[] ssh.
---@param host string
---@return jobrun.Login? login
---@return string? problem
function login.open(command, host)
  local words = table.move(OPTIONS, 1, #OPTIONS, #command + 1, { table.unpack(command) })
  table.insert(words, host)
  table.insert(words, ("exec sh -c '%s'"):format(SCRIPT))
  local child, reason = process.start(words)
  if not child then
    return nil, ("cannot run %s: %s; install OpenSSH's client, or give --ssh"):format(text.quote(command[1]), reason)
  end
  local self = setmetatable({ child = child, said = "", is_reading_stderr = true }, Login)
  local exits
  exits = loop.subscribe("child", function(event)
    if event.number == child.pid then
      self.exit = event
      exits:cancel()
    end
  end)
  loop.watch(child.stderr, function()
    self:read_stderr()
  end)
  local state = bootstrap(child)
  if state.outcome == "ready" then
    self.link = link.new(child.stdout, "dispatcher", child.stdin)
    return self
  end
  local last_words = self:close(state.outcome == "ended" and 1 or 0)
  return nil, explain(host, state, last_words, self.exit)
end

return login
