-- Answers `import jobrun` in the programs of one attempt. A program connects only when it first needs to.
local link = require "jobrun.internal.wire.link"
local net = require "jobrun.internal.c.net"
local process = require "jobrun.internal.c.process"
local supervisor = require "jobrun.internal.c.supervisor"

local program_server = {}

local PROTOCOL = 1
local SIGNALS = supervisor.signals

---@class jobrun.ProgramServer
---@field private attempt jobrun.Attempt
---@field private links jobrun.Link[]
---@field private calls table<integer, integer> Of `should_stop`, by rank.
---@field private pollers table<jobrun.Link, true> Those that have made such a call.
---@field private answered integer The highest such call that was answered with false.
---@field private is_holding? boolean A stop has come, and the call at which all hear of it isn't agreed yet.
---@field private stop_at? integer That call.
---@field private held table<jobrun.Link, integer> Their calls.
---@field private gatherers table<integer, jobrun.Link> By rank.
local Server = {}
Server.__index = Server

---No rank waits for another: only once a stop has come is a call held, until the coordinator has named the first call
---that nobody has had an answer to.
---@private
---@param connection jobrun.Link
---@param call integer
function Server:answer_should_stop(connection, call)
  if self.is_holding and call > self.answered then
    self.held[connection] = call
    return
  end
  local must_stop = self.stop_at ~= nil and call >= self.stop_at
  if not must_stop then
    self.answered = math.max(self.answered, call)
  end
  connection:send { kind = "answer", value = must_stop }
end

---@return boolean polls Some program has called `should_stop`, and is still there.
function Server:is_polled()
  for connection in pairs(self.pollers) do
    if connection.fd then
      return true
    end
    self.pollers[connection] = nil
  end
  return false
end

---@return integer calls How many it has answered.
function Server:hold_should_stop()
  self.is_holding = self.stop_at == nil
  return self.answered
end

---@param call integer
function Server:stop_at_call(call)
  local held = self.held
  self.stop_at, self.is_holding, self.held = call, false, {}
  for connection, own_call in pairs(held) do
    self:answer_should_stop(connection, own_call)
  end
end

---@param order {texts: string[]?, problem: string?, only_main: boolean?}
function Server:answer_gather(order)
  for rank, connection in pairs(self.gatherers) do
    if rank == 0 or not order.only_main then
      self.gatherers[rank] = nil
      connection:send { kind = "answer", texts = order.texts, problem = order.problem }
    end
  end
end

---A scheduler signals every process. A program that polls passes such a signal on, instead of dying of it.
---@private
---@param number integer
---@return boolean is_stop_request Otherwise the signal is meant for the program: jobrun may have sent it.
function Server:take_signal(number)
  local attempt = self.attempt
  if attempt.is_ending or not (number == SIGNALS.TERM or number == SIGNALS.HUP or attempt:is_stop_signal(number)) then
    return false
  end
  attempt:obey { kind = "stop", signal = number }
  return true
end

---@private
---@param connection jobrun.Link
---@param rank jobrun.LocalRank
---@param request table
function Server:take(connection, rank, request)
  if request.kind == "step" then
    rank.step = request.step
  elseif request.kind == "should_stop" then
    self.pollers[connection] = true
    self.calls[rank.rank] = (self.calls[rank.rank] or 0) + 1
    self:answer_should_stop(connection, self.calls[rank.rank])
  elseif request.kind == "signal" then
    connection:send { kind = "answer", value = self:take_signal(request.number) }
  elseif request.kind == "gather" and self.gatherers[rank.rank] then
    connection:send { kind = "answer", problem = "another process of this rank is in such a call already" }
  elseif request.kind == "gather" then
    self.gatherers[rank.rank] = connection
    self.attempt.send { kind = "contribution", rank = rank.rank, text = request.text, to_all = request.to_all }
  end
end

---@param listener integer
function Server:accept(listener)
  local fd = net.accept(listener)
  if not fd then
    return
  elseif net.ends(fd).peer_user ~= process.user() then
    return net.close(fd)
  end
  local connection, rank = link.new(fd, "program_server"), nil
  table.insert(self.links, connection)
  function connection.on_message(request)
    if rank then
      return self:take(connection, rank, request)
    end
    rank = request.kind == "hello" and request.protocol == PROTOCOL and self.attempt:rank(request.rank)
    if not rank then
      local problem = "this `jobrun` package and its launcher differ in version, or RANK was changed"
      connection:send { kind = "answer", problem = problem }
      connection:close()
    end
  end
end

function Server:close()
  for _, connection in ipairs(self.links) do
    connection:close()
  end
end

---@param attempt jobrun.Attempt
---@return jobrun.ProgramServer
function program_server.new(attempt)
  local self = { attempt = attempt, links = {}, calls = {}, pollers = {}, answered = 0, held = {}, gatherers = {} }
  return setmetatable(self, Server)
end

return program_server
