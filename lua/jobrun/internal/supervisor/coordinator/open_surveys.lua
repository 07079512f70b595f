-- An attempt's surveys that still await answers. Each ends with its last answer, or when its time is up.
local survey = require "jobrun.internal.supervisor.coordinator.survey"

local open_surveys = {}

open_surveys.SECONDS_TO_ANSWER = 2

---@class jobrun.OpenSurveys
---@field private layout jobrun.LayoutEntry[]
---@field private done table<integer, jobrun.Done>
---@field private agenda jobrun.Agenda
---@field private by_id table<integer, {survey: jobrun.Survey, conclude: fun()}>
---@field private count integer
local OpenSurveys = {}
OpenSurveys.__index = OpenSurveys

---@param on_result fun(states: jobrun.RankStates)
---@return integer id
function OpenSurveys:open(on_result)
  self.count = self.count + 1
  local id, round, timer = self.count, survey.new(self.layout, self.done), nil
  local function conclude()
    self.by_id[id] = nil
    assert(timer):cancel()
    on_result(round:result())
  end
  timer = self.agenda:after(open_surveys.SECONDS_TO_ANSWER, conclude)
  self.by_id[id] = { survey = round, conclude = conclude }
  return id
end

---@param id integer
---@param agent integer
---@param answer? table
function OpenSurveys:take_answer(id, agent, answer)
  local open = self.by_id[id]
  if open then
    open.survey:take(agent, answer)
    if open.survey:is_complete() then
      open.conclude()
    end
  end
end

---@private
---@return integer[] ids Oldest first.
function OpenSurveys:ids()
  local ids = {}
  for id in pairs(self.by_id) do
    table.insert(ids, id)
  end
  table.sort(ids)
  return ids
end

---@param agent integer It is done, so no survey waits for it.
function OpenSurveys:excuse(agent)
  for _, id in ipairs(self:ids()) do
    self:take_answer(id, agent)
  end
end

---Ends each with the answers that it has.
function OpenSurveys:close()
  for _, id in ipairs(self:ids()) do
    self.by_id[id].conclude()
  end
end

---@param layout jobrun.LayoutEntry[]
---@param done table<integer, jobrun.Done> It grows meanwhile.
---@param agenda jobrun.Agenda
---@return jobrun.OpenSurveys
function open_surveys.new(layout, done, agenda)
  return setmetatable({ layout = layout, done = done, agenda = agenda, by_id = {}, count = 0 }, OpenSurveys)
end

return open_surveys
