-- Works out who waits for whom in PyTorch, by comparing what each rank's Python says of its own calls.
local text = require "jobrun.internal.base.text"

local torch_waits = {}

-- Only one waiter of a collective lists all that it waits for, or a survey would grow with the square of the ranks.
local MOST_AWAITED = 8

---@class jobrun.TorchCall
---@field number integer In its group, from 1.
---@field time number When the rank came, by its node's clock.
---@field text? string With the next, for the latest few.
---@field is_pending? boolean

---Empty if nothing is known.
---@class jobrun.TorchFacts
---@field sizes? {name: string, size: integer}[] Its groups. This and the next need a flight recorder.
---@field groups? {name: string, backend: string, calls: jobrun.TorchCall[]}[] Those in which it has made calls.
---@field call? string The function that its stack is in.
---@field peer? integer That function's.
---@field has_joined? boolean
---@field waited? number
---@field gave_up? boolean An error has ended its wait.
---@field is_mute? boolean Its thread doesn't answer.

---One number of one group.
---@class jobrun.Collective
---@field number integer
---@field group jobrun.TorchGroup
---@field arrivals {state: jobrun.RankState, call: jobrun.TorchCall}[]
---@field absent? integer[]

---@class jobrun.TorchGroup
---@field name string
---@field size integer
---@field members integer[] Those that have answered.
---@field last table<integer, integer> By rank: the number of its last call.
---@field collectives table<integer, jobrun.Collective>
---@field label? string

---@class jobrun.Mismatch
---@field number integer
---@field label string Of its group.
---@field sides {text: string, ranks: integer[]}[] The smallest first.
---@field odd_rank? integer Of that side, unless another may be as small.

---@param ranks jobrun.RankState[]
---@return table<string, {size: integer, members: integer[]}> by_name
local function memberships(ranks)
  local by_name = {}
  for _, state in ipairs(ranks) do
    for _, group in ipairs(state.torch and state.torch.sizes or {}) do
      by_name[group.name] = by_name[group.name] or { size = group.size, members = {} }
      table.insert(by_name[group.name].members, state.rank)
    end
  end
  return by_name
end

---Each back end counts a group's calls for itself.
---@param ranks jobrun.RankState[]
---@return table<string, jobrun.TorchGroup> by_key
local function groups_of(ranks)
  local known, by_key = memberships(ranks), {}
  for _, state in ipairs(ranks) do
    for _, own in ipairs(state.torch and state.torch.groups or {}) do
      local key, membership = own.backend .. ":" .. own.name, known[own.name] or { size = 0, members = {} }
      local group = by_key[key] or { name = own.name, last = {}, collectives = {} }
      by_key[key], group.size, group.members = group, membership.size, membership.members
      for _, call in ipairs(own.calls) do
        local collective = group.collectives[call.number] or { number = call.number, group = group, arrivals = {} }
        table.insert(collective.arrivals, { state = state, call = call })
        group.collectives[call.number], group.last[state.rank] = collective, call.number
      end
    end
  end
  return by_key
end

---@param group jobrun.TorchGroup
---@param world_size integer
---@return string
local function label_of(group, world_size)
  if not group.label then
    group.label = ""
    if group.size < world_size and #group.members == group.size then
      group.label = " of " .. text.ranks(group.members)
    elseif group.size < world_size then
      group.label = " of group " .. group.name
    end
  end
  return group.label
end

---@param collective jobrun.Collective
---@param unknown integer[] Ranks that have said nothing of their groups. If members are missing, these are suspects.
---@return integer[] absent All of them at the first call, and later only some.
local function absent_from(collective, unknown)
  if collective.absent then
    return table.move(collective.absent, 1, math.min(#collective.absent, MOST_AWAITED), 1, {})
  end
  local group, absent = collective.group, {}
  for _, rank in ipairs(group.members) do
    if (group.last[rank] or 0) < collective.number then
      table.insert(absent, rank)
    end
  end
  if #group.members < group.size then
    table.move(unknown, 1, #unknown, #absent + 1, absent)
  end
  collective.absent = absent
  return absent
end

---@param state jobrun.RankState
---@param groups table<string, jobrun.TorchGroup>
---@return {collective: jobrun.Collective, call: jobrun.TorchCall}? pending The oldest.
---@return {collective: jobrun.Collective, call: jobrun.TorchCall}? latest
local function calls_of(state, groups)
  local pending, latest
  for _, own in ipairs(state.torch.groups or {}) do
    for _, call in ipairs(own.calls) do
      local found = call.text
        and { collective = groups[own.backend .. ":" .. own.name].collectives[call.number], call = call }
      if found and call.is_pending and not (pending and pending.call.time <= call.time) then
        pending = found
      end
      if found and not (latest and latest.call.time > call.time) then
        latest = found
      end
    end
  end
  return pending, latest
end

---@param state jobrun.RankState
---@param call string
local function mark_waiting(state, call)
  state.state, state.waiting_in, state.waited, state.waits_in_torch = "waiting", call, state.torch.waited, true
end

---@param state jobrun.RankState
---@param groups table<string, jobrun.TorchGroup>
---@param unknown integer[]
---@param world_size integer
local function find_wait(state, groups, unknown, world_size)
  local facts = assert(state.torch)
  local pending, latest = calls_of(state, groups)
  if latest then
    state.last_call, state.calls = latest.call.text, latest.collective.number
  end
  -- A time-out retires its call. Gloo doesn't record send and recv.
  if facts.gave_up and not facts.peer and facts.has_joined then
    pending = pending or latest
  end
  if pending and not facts.peer then
    mark_waiting(state, pending.call.text .. label_of(pending.collective.group, world_size))
    state.awaited = absent_from(pending.collective, unknown)
  elseif facts.call or facts.gave_up then
    mark_waiting(state, facts.call or "a call of PyTorch's")
    state.awaited = facts.peer and facts.peer < world_size and { facts.peer } or nil
  elseif facts.is_mute and state.state == "running" then
    state.state = "busy"
  end
end

---A wait that only a stack shows names nobody. It is taken to be for those that wait for nobody.
---@param ranks jobrun.RankState[]
local function guess_awaited(ranks)
  local free, unjoined = {}, {}
  for _, state in ipairs(ranks) do
    if not state.waits_in_torch then
      table.insert(free, state.rank)
      if not (state.torch and state.torch.has_joined) then
        table.insert(unjoined, state.rank)
      end
    end
  end
  local is_listed = {}
  for _, state in ipairs(ranks) do
    if state.waits_in_torch and not state.awaited then
      local suspects = state.torch.has_joined == false and unjoined or free
      state.awaited =
        table.move(suspects, 1, math.min(#suspects, is_listed[suspects] and MOST_AWAITED or #suspects), 1, {})
      is_listed[suspects] = true
    end
  end
end

---@param collective jobrun.Collective
---@return {text: string, ranks: integer[]}[] sides The smallest first.
local function sides_of(collective)
  local sides, by_text = {}, {}
  for _, arrival in ipairs(collective.arrivals) do
    local call = arrival.call.text
    if call and not by_text[call] then
      by_text[call] = { text = call, ranks = {} }
      table.insert(sides, by_text[call])
    end
    if call then
      table.insert(by_text[call].ranks, arrival.state.rank)
    end
  end
  table.sort(sides, function(a, b)
    if #a.ranks ~= #b.ranks then
      return #a.ranks < #b.ranks
    end
    -- Gloo aborts the ranks with the shorter tensor, so their side may have more than it shows.
    local a_items, b_items = tonumber(a.text:match "%((%d+)"), tonumber(b.text:match "%((%d+)")
    if a_items and b_items and a_items ~= b_items then
      return a_items > b_items
    end
    return a.ranks[1] > b.ranks[1]
  end)
  return sides
end

---The rank that came last to a collective is charged with the others' waits.
---@param collective jobrun.Collective One that all have come to.
---@param seconds table<integer, number> By rank. It is added to.
local function charge_last(collective, seconds)
  local last = collective.arrivals[1]
  for _, arrival in ipairs(collective.arrivals) do
    if arrival.call.time > last.call.time then
      last = arrival
    end
  end
  for _, arrival in ipairs(collective.arrivals) do
    seconds[arrival.state.rank] = seconds[arrival.state.rank] or 0
  end
  for _, arrival in ipairs(collective.arrivals) do
    seconds[last.state.rank] = seconds[last.state.rank] + last.call.time - arrival.call.time
  end
end

---@param ranks jobrun.RankState[]
---@param groups table<string, jobrun.TorchGroup>
---@return table<integer, number> seconds By rank, where that is known: how long the others have waited for it.
---@return jobrun.Mismatch? earliest
local function compare_calls(ranks, groups)
  local seconds, mismatch, mismatch_time = {}, nil, math.huge
  for _, group in pairs(groups) do
    for _, collective in pairs(group.collectives) do
      local sides, time = sides_of(collective), collective.arrivals[1].call.time
      if #sides > 1 and time < mismatch_time then
        mismatch, mismatch_time = { number = collective.number, label = label_of(group, #ranks), sides = sides }, time
        if #sides[1].ranks < #sides[2].ranks + group.size - #collective.arrivals then
          mismatch.odd_rank = sides[1].ranks[1]
        end
      end
      if #collective.arrivals == group.size then
        charge_last(collective, seconds)
      end
    end
  end
  for _, state in ipairs(ranks) do
    for _, rank in ipairs(state.waits_in_torch and (state.waited or 0) > 0 and state.awaited or {}) do
      seconds[rank] = (seconds[rank] or 0) + state.waited
    end
  end
  return seconds, mismatch
end

---Replaces each state's `torch` with what follows from all of them.
---@param ranks jobrun.RankState[] Rank r is item r + 1.
---@return jobrun.Mismatch? mismatch
function torch_waits.resolve(ranks)
  local groups, unknown = groups_of(ranks), {}
  for _, state in ipairs(ranks) do
    if not (state.torch and (state.torch.sizes or state.torch.gave_up)) then
      table.insert(unknown, state.rank)
    end
  end
  for _, state in ipairs(ranks) do
    if state.torch then
      find_wait(state, groups, unknown, #ranks)
    end
  end
  guess_awaited(ranks)
  local seconds, mismatch = compare_calls(ranks, groups)
  for _, state in ipairs(ranks) do
    if seconds[state.rank] then
      state.kept_others_waiting = (state.kept_others_waiting or 0) + seconds[state.rank]
    elseif state.torch then
      state.kept_others_waiting = nil
    end
    state.torch = nil
  end
  return mismatch
end

return torch_waits
