-- An elastic job's changes of size: a node that arrives, asks to leave, is lost, or can't prepare.
local text = require "jobrun.internal.base.text"

local resizing = {}

local TERM = 15

---@class jobrun.Resizing
---@field private members jobrun.Membership
---@field private agenda jobrun.Agenda
---@field private attempt? jobrun.CoordinatedAttempt While it is not over.
---@field private farewells table[] For agents that are leaving it.
---@field private last_call? jobrun.Timer
local Resizing = {}
Resizing.__index = Resizing

---@private
function Resizing:cancel_last_call()
  if self.last_call then
    self.last_call:cancel()
  end
  self.last_call = nil
end

---@param attempt jobrun.CoordinatedAttempt
function Resizing:begin_attempt(attempt)
  self.attempt = attempt
end

function Resizing:end_attempt()
  self:cancel_last_call()
  for _, farewell in ipairs(self.farewells) do
    if self.members:is_retired(farewell.to) then
      self.agenda:order(farewell)
    end
  end
  self.attempt, self.farewells = nil, {}
end

---@private
function Resizing:make_room()
  self:cancel_last_call()
  local attempt = assert(self.attempt)
  local arrivals = self.members:usable() - #attempt.layout
  if arrivals > 0 and attempt:stop_to_resize(TERM) then
    self.agenda:order { kind = "log", lines = { "stopping the ranks, to take in " .. text.count(arrivals, "node") } }
  end
end

---Nodes that arrive together cost the job one stop.
---@param last_call number
function Resizing:take_arrival(last_call)
  if not self.attempt then
    return
  elseif self.members:is_complete() then
    self:make_room()
  elseif not self.last_call then
    self.last_call = self.agenda:after(last_call, function()
      self:make_room()
    end)
  end
end

---A signal to one node, as before it is taken away, is none to the job if that can do without it.
---@param event {origin: integer, signal: integer, at_once: boolean?} A request to stop.
---@param has_ranks boolean In the attempt.
---@return boolean leaves
function Resizing:take_departure(event, has_ranks)
  local agent, members = event.origin, self.members
  if members:is_available(agent) then
    if agent == 0 or not members:has_enough(1) then
      return false
    end
    members:retire(agent)
    local farewell = { kind = "farewell", to = agent, code = 128 + event.signal, reason = "this node has left the job" }
    self.agenda:order { kind = "log", lines = { ("the node on %s leaves the job"):format(members:host(agent)) } }
    if self.attempt and has_ranks then
      table.insert(self.farewells, farewell)
    else
      self.agenda:order(farewell)
    end
  end
  if self.attempt and has_ranks then
    self.attempt:stop_to_resize(event.signal, event.at_once)
  end
  return true
end

---Those that could not start their ranks, if the job can do without all of them.
---@param attempt jobrun.CoordinatedAttempt It is over.
---@return string? who
function Resizing:leave_out_unfit(attempt)
  local places, hosts = {}, {}
  for place, entry in ipairs(attempt.layout) do
    if attempt.unfit[place - 1] and self.members:is_available(entry.agent) then
      table.insert(places, place - 1)
    end
  end
  if not places[1] or places[1] == 0 or not self.members:has_enough(#places) then
    return nil
  end
  for index, place in ipairs(places) do
    local entry = attempt.layout[place + 1]
    self.members:retire(entry.agent)
    local reason = "this node is left out of the job: " .. attempt.unfit[place]
    self.agenda:order { kind = "farewell", to = entry.agent, code = 1, reason = reason }
    hosts[index] = ("node %d (%s)"):format(entry.node, entry.host)
  end
  return text.series(hosts)
end

---@param members jobrun.Membership
---@param agenda jobrun.Agenda
---@return jobrun.Resizing
function resizing.new(members, agenda)
  return setmetatable({ members = members, agenda = agenda, farewells = {} }, Resizing)
end

return resizing
