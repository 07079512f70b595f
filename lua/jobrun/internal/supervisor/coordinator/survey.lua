-- One round of asking every agent what its ranks are doing.
local hang = require "jobrun.internal.report.hang"
local lazy = require "jobrun.internal.base.lazy"

local torch_waits = lazy "jobrun.internal.report.torch_waits"

local survey = {}

---@class jobrun.RankStates
---@field ranks jobrun.RankState[] Rank r is item r + 1.
---@field mismatch? jobrun.Mismatch
---@field silence? number Seconds since any rank wrote. Absent if an agent gave no answer, which proves nothing.

---@class jobrun.Survey
---@field private layout jobrun.LayoutEntry[]
---@field private done table<integer, jobrun.Done>
---@field private answers table<integer, table>
---@field package awaited table<integer, true>
---@field package missing integer
local Survey = {}
Survey.__index = Survey

---@param agent integer
---@param answer? table None from an agent whose ranks have all ended.
function Survey:take(agent, answer)
  if self.awaited[agent] then
    self.answers[agent], self.awaited[agent], self.missing = answer, nil, self.missing - 1
  end
end

---@return boolean
function Survey:is_complete()
  return self.missing == 0
end

---@return jobrun.RankStates
function Survey:result()
  local ranks, awaited, silence = {}, {}, math.huge
  for index, entry in ipairs(self.layout) do
    local answer, done = self.answers[index - 1], self.done[index - 1]
    for number = 1, entry.ranks do
      local state, exit = answer and answer.ranks[number], done and done.ranks[number]
      if not state then
        state = exit and hang.state_after_exit(exit) or { state = "unreachable" }
      end
      state.rank, state.host = #ranks, entry.host
      table.insert(ranks, state)
    end
    if answer then
      silence = math.min(silence, answer.silence)
      for rank, seconds in pairs(answer.awaited) do
        awaited[rank] = (awaited[rank] or 0) + seconds
      end
    end
  end
  local has_torch = false
  for _, state in ipairs(ranks) do
    state.kept_others_waiting = awaited[state.rank] or state.kept_others_waiting
    has_torch = has_torch or state.torch ~= nil
  end
  local states = { ranks = ranks, mismatch = has_torch and torch_waits.resolve(ranks) or nil }
  if self:is_complete() then
    states.silence = silence
  end
  return states
end

---@param layout jobrun.LayoutEntry[]
---@param done table<integer, jobrun.Done> It grows meanwhile.
---@return jobrun.Survey
function survey.new(layout, done)
  local self = setmetatable({ layout = layout, done = done, answers = {}, awaited = {}, missing = 0 }, Survey)
  for agent = 0, #layout - 1 do
    if not done[agent] then
      self.awaited[agent], self.missing = true, self.missing + 1
    end
  end
  return self
end

return survey
