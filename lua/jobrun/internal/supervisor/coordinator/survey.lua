-- One round of asking every agent what its ranks are doing.
local hang = require "jobrun.internal.report.hang"

local survey = {}

---@class jobrun.RankStates
---@field ranks jobrun.RankState[] Rank r is item r + 1.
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
  for _, state in ipairs(ranks) do
    state.kept_others_waiting = awaited[state.rank]
  end
  if not self:is_complete() then
    return { ranks = ranks }
  end
  return { ranks = ranks, silence = silence }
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
