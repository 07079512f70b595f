-- Gets an attempt's arena, with its control block. A domain's first agent makes it.
local control = require "jobrun.internal.c.control"
local layout = require "jobrun.internal.plan.layout"
local lazy = require "jobrun.internal.base.lazy"
local loop = require "jobrun.internal.loop"

local handover = lazy "jobrun.internal.agent.handover"
local net = lazy "jobrun.internal.c.net"

local shared_memory = {}

---@param start jobrun.Start
---@param work jobrun.Work
---@return jobrun.Control? control
---@return string? problem
local function create(start, work)
  local wiring, key = work.wiring, nil
  if wiring.rank_listeners then
    key = net.sign(wiring.token or "", "ranks " .. start.nonce)
  end
  local peers = layout.peers(start.layout, wiring.leader_address)
  return control.create(peers, work.assignment.domain_size, work.assignment.domain, key)
end

---@param start jobrun.Start
---@param work jobrun.Work
---@param is_cancelled fun(): boolean
---@return jobrun.Control? control
---@return string? problem
local function share(start, work, is_cancelled)
  local assignment = work.assignment
  local name = ("@jobrun-domain-%s-%d"):format(start.nonce, assignment.domain)
  if not assignment.makes_arena then
    return handover.take(name, is_cancelled)
  end
  local made, problem = create(start, work)
  if not made then
    return nil, problem
  end
  problem = handover.give(name, made, assignment.domain_agents - 1, is_cancelled)
  if problem then
    made:close()
    return nil, problem
  end
  return made
end

---@param start jobrun.Start
---@param work jobrun.Work
---@param is_cancelled fun(): boolean
---@param on_done fun(control: jobrun.Control?, problem: string?) Outside any task, so that it may fork.
function shared_memory.acquire(start, work, is_cancelled, on_done)
  if work.assignment.domain_agents == 1 then
    return on_done(create(start, work))
  end
  loop.start_task(function()
    local shared, problem = share(start, work, is_cancelled)
    loop.after(0, function()
      on_done(shared, problem)
    end)
  end)
end

return shared_memory
