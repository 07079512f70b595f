-- One start of jobrun on one host, from the login to its end.
local fs = require "jobrun.internal.base.fs"
local login = require "jobrun.internal.ssh.login"
local loop = require "jobrun.internal.loop"
local signal_name = require "jobrun.internal.report.signal_name"
local supervisor = require "jobrun.internal.c.supervisor"
local system = require "jobrun.internal.c.system"

local session = {}

-- More at once would keep each other from answering in time.
local MOST_LOGINS = 32
local SECONDS_TO_LOG_OUT = 1

local logins = 0

---@class jobrun.SshEnd
---@field code integer
---@field problem? string What the job there could not say itself.
---@field is_cut_off? boolean The host was not reached, or the connection ended.

---@class jobrun.SshSession
---@field index integer
---@field host string
---@field told table<string, table> The job's last note of each kind.
---@field is_logging_in? boolean
---@field is_cancelled? boolean
---@field ending? jobrun.SshEnd
---@field on_open? fun()
---@field on_message? fun(message: table)
---@field private target jobrun.SshTarget
---@field private link? jobrun.Link
local Session = {}
Session.__index = Session

---@return boolean
function Session:is_open()
  return self.link ~= nil and not self.ending
end

---@param message table It is dropped unless the session is open.
function Session:send(message)
  if self.link then
    self.link:send(message)
  end
end

---Kills the job there, or keeps it from starting.
function Session:cancel()
  self.is_cancelled = true
  self:send { kind = "signal", number = supervisor.signals.KILL }
end

---@private
---@return table
function Session:start_message()
  local target, slots = self.target, {}
  for index, host in ipairs(target.hosts) do
    slots[index] = host.slots or 0
  end
  -- Through its links, as the shell has it: those are what hosts tend to share.
  local folder = fs.absolute(".")
  if system.real_path(os.getenv("PWD") or "") == folder and os.getenv("PWD"):find("^/") then
    folder = assert(os.getenv("PWD"))
  end
  return {
    kind = "start",
    words = target.words,
    folder = folder,
    variables = target.variables,
    index = self.index,
    slots = slots,
    umask = system.umask(),
    heartbeat_timeout = target.heartbeat_timeout,
  }
end

---@private
---@return jobrun.Login? login
---@return string? problem
function Session:log_in()
  loop.wait_until(function()
    return logins < MOST_LOGINS
  end)
  if self.is_cancelled then
    return nil
  end
  logins, self.is_logging_in = logins + 1, true
  local opened, problem = login.open(self.target.command, self.host)
  logins, self.is_logging_in = logins - 1, false
  return opened, problem
end

---@private
---@param opened jobrun.Login
---@return jobrun.SshEnd
function Session:serve(opened)
  local connection = assert(opened.link)
  function connection.on_message(message)
    self.told[message.kind] = message
    if self.on_message then
      self.on_message(message)
    end
  end
  self.link = connection
  connection:send(self:start_message())
  connection:keep_alive(self.target.heartbeat_timeout)
  if self.is_cancelled then
    self:cancel()
  elseif self.on_open then
    self.on_open()
  end
  loop.wait_until(function()
    return self.told.exit or not connection.fd
  end)
  local exit, refusal = self.told.exit, self.told.refusal
  local last_words = opened:close(exit and SECONDS_TO_LOG_OUT or 0)
  if not exit then
    local reason = opened.exit and last_words or connection.reason
    return { code = 1, problem = "the ssh connection was lost: " .. reason, is_cut_off = true }
  end
  local problem = refusal and refusal.reason
    or exit.signal and "jobrun was killed there by " .. signal_name(exit.signal)
  return { code = exit.code, problem = problem }
end

---In a task.
---@return jobrun.SshEnd
function Session:run()
  local opened, problem = self:log_in()
  self.ending = opened and self:serve(opened) or { code = 1, problem = problem, is_cut_off = true }
  return self.ending
end

---@param target jobrun.SshTarget
---@param index integer
---@return jobrun.SshSession
function session.new(target, index)
  supervisor.descriptor_limit()
  return setmetatable({ target = target, index = index, host = target.hosts[index + 1].name, told = {} }, Session)
end

return session
