-- Finds why an attempt did not succeed, from all that was heard of it.
local blame = {}

local KILL = 9
-- Lower is likelier to be the cause. A program's peers often exit before it does.
local SUSPICION = { own = 1, raised = 2, secondary = 3 }
local WAS_ANNOUNCED = 4

---@class jobrun.Finding
---@field kind "stop"|"agent"|"stall"|"hang"|"early_exit"|"rank"
---@field signal? integer Of a stop.
---@field trouble? jobrun.Trouble An agent's.
---@field limit? string The setting that a stall has exceeded.
---@field states? jobrun.RankStates Of a stall or a hang.
---@field first? jobrun.EndedRank The first to fail.
---@field exited? jobrun.EndedRank The one that `first` waited for in vain.
---@field ranks? jobrun.EndedRank[] All.

---@param outcome jobrun.Outcome
---@return jobrun.EndedRank[]
local function all_ranks(outcome)
  local all = {}
  for agent = 0, #outcome.layout - 1 do
    local ranks = outcome.done[agent] and outcome.done[agent].ranks or {}
    table.move(ranks, 1, #ranks, #all + 1, all)
  end
  return all
end

---@param ranks jobrun.EndedRank[]
---@param announced integer The rank whose failure was the earliest that the agents told of.
---@return jobrun.EndedRank?
local function find_first(ranks, announced)
  local first, least = nil, math.huge
  for _, rank in ipairs(ranks) do
    local level = SUSPICION[rank.suspicion]
    if not level and rank.rank == announced then
      level = WAS_ANNOUNCED
    end
    if level and (not first or level < least or level == least and rank.at < first.at) then
      first, least = rank, level
    end
  end
  return first
end

---A rank that ends well while others still wait for it is the cause of their errors.
---@param ranks jobrun.EndedRank[]
---@param first jobrun.EndedRank
---@return jobrun.EndedRank?
local function find_early_exit(ranks, first)
  for _, rank in ipairs(ranks) do
    if rank.rank == first.exited_peer and rank.code == 0 then
      return rank
    end
  end
end

---@param outcome jobrun.Outcome
---@param failure jobrun.Announcement
---@return jobrun.Finding
local function of_failure(outcome, failure)
  local ranks, stop = all_ranks(outcome), outcome.stop_signal
  local first = find_first(ranks, failure.rank)
  if not first then
    local message = ("rank %d failed, and its supervisor could not say why"):format(failure.rank)
    return { kind = "agent", trouble = { agent = failure.agent, message = message, was_lost = failure.was_lost } }
  elseif stop and first.code == 128 + stop and not first.report then
    -- A scheduler signals every process, so a rank may die of the stop signal before we hear of it.
    return { kind = "stop", signal = stop }
  elseif outcome.hang and (first.report or first.torch_cause) then
    return { kind = "hang", states = outcome.hang, first = first }
  end
  local exited = find_early_exit(ranks, first)
  return { kind = exited and "early_exit" or "rank", first = first, exited = exited, ranks = ranks }
end

---@param outcome jobrun.Outcome
---@return jobrun.Finding? finding Nil if it succeeded.
function blame.find(outcome)
  if outcome.stop_signal == KILL and outcome.vanished then
    -- A launcher kills all its tasks once one has died.
    return { kind = "agent", trouble = outcome.vanished }
  elseif outcome.stop_signal == KILL then
    return { kind = "stop", signal = KILL }
  elseif outcome.trouble then
    return { kind = "agent", trouble = outcome.trouble }
  elseif outcome.exceeded then
    return { kind = "stall", limit = outcome.exceeded, states = outcome.hang or { ranks = {} } }
  elseif outcome.failure then
    return of_failure(outcome, outcome.failure)
  elseif outcome.stop_signal and not outcome.success_reason then
    return { kind = "stop", signal = outcome.stop_signal }
  end
end

return blame
