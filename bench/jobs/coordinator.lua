-- The coordinator's own time and memory, in a job of `nodes` simulated nodes with 8 ranks each. It prints JSON.
local coordinator = require "jobrun.internal.supervisor.coordinator"
local json_writer = require "jobrun.internal.data.json_writer"

local RANKS = 8
local STACK = "[C]: in barrier\njob.lua:9: in run\n"

---@param index integer
---@return table
local function hello(index)
  local name = "node" .. index
  return { index = index, ranks = RANKS, host = name, node = name, machine = name, ports = { 1 }, has_mpi = false }
end

---@param nodes integer
---@return table[] events
local function start(nodes)
  local launch = { join_timeout = 600, grace = 30, max_restarts = 0, collective_timeout = 600, stdin = 0 }
  local events = { { kind = "run", policy = { launch = launch, ranks = RANKS, has_collectives = true, hooks = {} } } }
  for index = 1, nodes - 1 do
    table.insert(events, { kind = "join", ticket = index, member = { hello = hello(index) } })
  end
  table.insert(events, { kind = "prepared", start = {} })
  return events
end

---@param events table[] Each node's last messages are added.
---@param nodes integer
---@param code integer Rank 0's.
local function add_ends(events, nodes, code)
  for node = 0, nodes - 1 do
    local ranks = {}
    for rank = node * RANKS, (node + 1) * RANKS - 1 do
      table.insert(events, { kind = "left", origin = node, attempt = 1, rank = rank })
      table.insert(ranks, { rank = rank, pid = 1, code = 1, age = 0, stack = STACK, teardown = "begun" })
    end
    if node == 0 then
      ranks[1].report, ranks[1].reported_code = "job.lua:9: an error", code
    end
    table.insert(events, { kind = "done", origin = node, attempt = 1, ranks = ranks, survivors = {}, log_errors = {} })
  end
end

---@param nodes integer
---@return table[] events
local function failure(nodes)
  local events = {}
  for node = 0, nodes - 1 do
    local rank = node * RANKS
    table.insert(events, { kind = "failed", origin = node, attempt = 1, rank = rank, age = 0, failure_kind = "error" })
  end
  add_ends(events, nodes, 1)
  return events
end

---@param nodes integer
---@return table[] events The last rank never comes.
local function hang(nodes)
  local last = nodes * RANKS - 1
  local events = { { kind = "failed", origin = 0, attempt = 1, rank = 0, age = 0, failure_kind = "timeout" } }
  for node = 0, nodes - 1 do
    local ranks = {}
    for rank = node * RANKS, (node + 1) * RANKS - 1 do
      local state = { state = "waiting", waiting_in = "barrier()", awaited = { last }, stack = { "job.lua:9: in run" } }
      table.insert(ranks, rank == last and { state = "running", stack = { "job.lua:7: in run" } } or state)
    end
    local answer = { kind = "surveyed", origin = node, attempt = 1, id = 1, ranks = ranks, silence = 0 }
    answer.awaited = { [last] = 1 }
    table.insert(events, answer)
  end
  add_ends(events, nodes, 124)
  return events
end

---@param subject jobrun.Coordinator
---@param events table[]
---@param last_kind string Of the order that they must lead to.
---@return {seconds: number, kib: number} cost The memory is all that it allocated.
local function measure(subject, events, last_kind)
  collectgarbage()
  collectgarbage "stop"
  local orders, kib, seconds = {}, collectgarbage "count", os.clock()
  for number, event in ipairs(events) do
    orders = subject:step(event, number / #events)
  end
  local cost = { seconds = os.clock() - seconds, kib = collectgarbage "count" - kib }
  collectgarbage "restart"
  assert(orders[#orders].kind == last_kind)
  return cost
end

---@param ctx jobrun.Context
local function run(ctx)
  local nodes, costs = ctx.opt.nodes, {}
  -- The first round loads the modules.
  for _, size in ipairs { 2, nodes } do
    for name, events_of in pairs { failure = failure, hang = hang } do
      local shape = { size = size, is_attached = false, where = "", max_ranks = 1024, max_world_size = 1 << 16 }
      local subject = coordinator.new(shape, hello(0))
      costs.start = measure(subject, start(size), "start")
      costs[name] = measure(subject, events_of(size), "conclude")
    end
  end
  print(json_writer.encode(costs))
end

return { nodes = 512, hooks = { run = run } }
