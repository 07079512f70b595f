-- The process in which a supervisor's job hooks run, for one run. It takes calls on a socket. Between them it follows
-- rank 0's log and the metrics, so a slow hook holds up nobody: its lines wait on the disk.
local edits = require "jobrun.internal.agent.job_hooks.edits"
local link = require "jobrun.internal.wire.link"
local load_code = require "jobrun.internal.config.load_code"
local metrics = require "jobrun.internal.rundir.metrics"
local native = require "jobrun.internal.c.rank"
local net = require "jobrun.internal.c.net"
local new_job = require "jobrun.internal.agent.job_hooks.job"
local plain = require "jobrun.internal.data.plain"
local supervisor = require "jobrun.internal.c.supervisor"
local system = require "jobrun.internal.c.system"
local tail = require "jobrun.internal.agent.job_hooks.tail"
local text = require "jobrun.internal.base.text"
local traceback = require "jobrun.internal.data.traceback"
local user_error = require "jobrun.internal.base.user_error"
local values = require "jobrun.internal.data.values"
local yaml_reader = require "jobrun.internal.data.yaml_reader"

local host = {}

local SECONDS_BETWEEN_LOOKS = 0.05
local LONGEST_REASON = 8192
local HOOK_NUMBERS = {}
for number, name in ipairs(load_code.JOB_HOOKS) do
  HOOK_NUMBERS[name] = number
end

---@class jobrun.HookHost
---@field fd integer
---@field hooks jobrun.JobHooks
---@field dir string
---@field job jobrun.HookJob
---@field description jobrun.Node The current attempt's.
---@field output? jobrun.Tail
---@field metrics? jobrun.Tail
---@field own_lines table<string, integer> Of the metrics: how often `on_metrics` has logged each.
---@field requested table<string, true> In this attempt.
---@field running? string The hook.
---@field received string
local Host = {}
Host.__index = Host

---@param message table
function Host:send(message)
  local frame, sent = link.frame(message), 0
  while sent < #frame do
    net.wait(self.fd, math.huge, true)
    sent = sent + (net.write(self.fd, frame, sent) or #frame)
  end
end

---@param seconds number
---@return table|false|nil message False if none has come; nil once the supervisor has closed the socket.
function Host:receive(seconds)
  while #self.received < 4 or #self.received < 4 + (">I4"):unpack(self.received) do
    if not net.wait(self.fd, seconds) then
      return false
    end
    local bytes = net.read(self.fd)
    if not bytes then
      return nil
    end
    self.received = self.received .. bytes
  end
  local message, after = values.decode(self.received, 5)
  self.received = self.received:sub(after)
  return message
end

---@param action "succeed"|"fail"
---@param reason string
function Host:request(action, reason)
  if not self.requested[action] then
    self.requested[action] = true
    self:send { kind = "request", action = action, reason = reason:sub(1, LONGEST_REASON) }
  end
end

---@param name string
---@param ... any After `job`.
---@return string? problem
---@return any result
function Host:call(name, ...)
  -- The supervisor reads this in the control block, to name a hook that doesn't return.
  native.set_step(HOOK_NUMBERS[name])
  self.running = name
  local ok, result = xpcall(self.hooks[name], traceback.handler, self.job, ...)
  self.running = nil
  native.set_step(0)
  if not ok then
    return ("the job hook %s failed: %s"):format(name, result):sub(1, LONGEST_REASON)
  end
  return nil, result
end

---@param name string
---@param argument any
function Host:call_with_line(name, argument)
  local problem = self:call(name, argument)
  if problem then
    self:request("fail", problem)
  end
end

---@param line string
function Host:take_metrics(line)
  local count = self.own_lines[line]
  if count then
    self.own_lines[line] = count > 1 and count - 1 or nil
    return
  end
  local record = metrics.values_of(line)
  if record then
    self:call_with_line("on_metrics", record)
  end
end

---@return boolean has_read
function Host:follow_files()
  local output = self.output and self.output:read()
  for _, line in ipairs(output or {}) do
    self:call_with_line("on_output", line)
  end
  local records = self.metrics and self.metrics:read()
  for _, line in ipairs(records or {}) do
    self:take_metrics(line)
  end
  return output ~= nil or records ~= nil
end

---What it does on each kind of message. What that returns is the answer; a user error is the hook's.
local on = {}

---@param self jobrun.HookHost
---@param message table
function on.begin(self, message)
  local job, source = self.job, { name = "job.opt", layer = 0, is_data = true }
  self.description, self.requested = yaml_reader.read(message.description, source, function() end), {}
  job.opt, job.dir, job.attempt, job.resumed =
    plain.from_node(self.description), self.dir, message.restarts, message.resumed
  job.node_rank, job.nodes, job.world_size = message.node_rank, message.nodes, message.world_size
  return {}
end

---@param self jobrun.HookHost
function on.prepare(self)
  local problem = self:call "prepare"
  local changes = user_error.catch(edits.of_opt, plain.from_node(self.description), self.job.opt)
  if not problem and not (changes and #changes == 0) then
    io.stderr:write "jobrun: warning: the job hook prepare has changed job.opt, which reaches no rank; use configure\n"
  end
  return { problem = problem }
end

---@param self jobrun.HookHost
---@param message table
function on.before_command(self, message)
  local before, env = system.environment(), {}
  for _, variable in ipairs(message.variables) do
    before[variable.name] = variable.value
  end
  for name, value in pairs(before) do
    env[name] = value
  end
  local process = { rank = message.rank, local_rank = message.local_rank, command = message.command, env = env }
  local problem = self:call("before_command", process)
  if problem then
    return { problem = problem }
  end
  return { command = edits.command(process.command), variables = edits.of_variables(before, process.env) }
end

---@param self jobrun.HookHost
function on.drain(self)
  while self:follow_files() do
  end
  if self.metrics then
    self:take_metrics(self.metrics:take_line "")
  end
  return {}
end

---@param self jobrun.HookHost
---@param message table
function on.on_failure(self, message)
  self.job.opt = plain.from_node(self.description)
  local problem, decision = self:call("on_failure", message.failure)
  if problem then
    return { problem = problem }
  elseif decision and decision ~= "restart" and decision ~= "fail" then
    user_error.raise('it returned %s; return "restart", "fail" or nil', text.quote(tostring(decision)))
  end
  return { decision = decision or nil, changes = edits.of_opt(plain.from_node(self.description), self.job.opt) }
end

---@param message table
function Host:answer(message)
  local answer, problem = user_error.catch(on[message.kind], self, message)
  if not answer then
    local defined = debug.getinfo(self.hooks[message.kind], "S")
    local place = ("%s:%d"):format(defined.short_src, defined.linedefined)
    answer = { problem = ("the job hook %s failed: %s: %s"):format(message.kind, place, problem) }
  end
  answer.kind = "returned"
  io.stdout:flush()
  self:send(answer)
end

---Runs in the new process, until the supervisor closes the socket.
---@param fd integer
---@param hooks jobrun.JobHooks
---@param dir string
---@param is_leaders boolean
---@param follows {output: jobrun.Tail?, metrics: jobrun.Tail?} Opened before any rank could write.
---@return integer status
function host.serve(fd, hooks, dir, is_leaders, follows)
  native.start(math.huge, 0)
  supervisor.adopt_orphans()
  local self = { fd = fd, hooks = hooks, dir = dir, own_lines = {}, requested = {}, received = "" }
  self.output, self.metrics = follows.output, follows.metrics
  setmetatable(self, Host)
  self.job = new_job {
    dir = dir,
    writes_metrics = is_leaders,
    on_logged = function(line)
      if self.running == "on_metrics" then
        self.own_lines[line] = (self.own_lines[line] or 0) + 1
      end
    end,
    request = function(action, reason)
      self:request(action, reason)
    end,
  }
  local message = self:receive(math.huge)
  while message ~= nil do
    if message then
      self:answer(message)
    end
    local seconds = (self.output or self.metrics) and SECONDS_BETWEEN_LOOKS or math.huge
    message = self:receive(self:follow_files() and 0 or seconds)
  end
  supervisor.end_descendants()
  return 0
end

---@param hooks jobrun.JobHooks
---@param dir string
---@return {output: jobrun.Tail?, metrics: jobrun.Tail?}
function host.files_to_follow(hooks, dir)
  return {
    output = hooks.on_output and tail.open(dir .. "/rank0.log"),
    metrics = hooks.on_metrics and tail.open(dir .. "/metrics.jsonl"),
  }
end

return host
