-- jobrun's side of bench/collectives.py. Each argument is NAME:BYTES[:DTYPE], and gets a line of seconds.
local tensor = require "jobrun.tensor"

local ROUNDS, SECONDS_PER_ROUND = 3, 0.01

-- One loop is written out for each, as a user would write it.
local LOOP = [[
  local comm, input, out, count, repeats = ...
  local rank, ranks = comm.rank, comm.size
  local piece, peer = count // ranks, rank ~ 1
  local before, after = (rank - 1) %% ranks, (rank + 1) %% ranks
  local own, own_out = input:rows(1, piece), out:rows(1, piece)
  for i = 1, repeats do
    local value = i & 7
    %s
    if %s then error "wrong result" end
  end
]]
local STEPS = {
  allreduce = { "comm:allreduce(input:fill(value))", "input:sum() ~= count * value * ranks" },
  broadcast = { "comm:broadcast(rank == 0 and input:fill(value) or input, 0)", "input:sum() ~= count * value" },
  allgather = { "comm:allgather(out, own:fill(value))", "out:sum() ~= count * value" },
  reduce_scatter = { "comm:reduce_scatter(own_out, input:fill(value))", "own_out:sum() ~= piece * value * ranks" },
  alltoall = { "comm:alltoall(out, input:fill(value))", "out:sum() ~= count * value" },
  reduce = { "comm:reduce(input:fill(value), 'sum', 0)", "rank == 0 and input:sum() ~= count * value * ranks" },
  gather = { "comm:gather(out, own:fill(value), 0)", "rank == 0 and out:sum() ~= count * value" },
  scatter = { "comm:scatter(own_out, rank == 0 and input:fill(value) or input, 0)", "own_out:sum() ~= piece * value" },
  sendrecv = { "comm:sendrecv(out, before, input:fill(value), after)", "out:sum() ~= count * value" },
  send = {
    "input:fill(value); if rank < peer then comm:send(input, peer); comm:recv(out, peer) else comm:recv(out, peer); comm:send(input, peer) end",
    "out:sum() ~= count * value",
  },
  -- To compare dtypes, whose sums cost differently.
  allreduce_unread = { "comm:allreduce(input:fill(value))", "input:get(count) ~= value * ranks" },
  -- A local copy in the collective's place: what the memory allows.
  copy = { "out:copy_(input:fill(value))", "out:sum() ~= count * value" },
  barrier = { "comm:barrier()", "false" },
}

---@param ctx jobrun.Context
---@param name string
---@param bytes integer
---@param dtype string
---@return number seconds
local function measure(ctx, name, bytes, dtype)
  local comm, loop = ctx.comm, assert(load(LOOP:format(table.unpack(STEPS[name])), "@loop.lua"))
  local count = bytes // #tensor.zeros({ 1 }, dtype):tobytes()
  local input, out =
    tensor.zeros({ count }, dtype), tensor.zeros({ name:find("^allreduce") and count // comm.size or count }, dtype)
  local best, repeats, rounds = math.huge, 1, 0
  loop(comm, input, out, count, 1)
  while rounds < ROUNDS do
    comm:barrier()
    local began = ctx:clock()
    loop(comm, input, out, count, repeats)
    local spent = comm:allreduce(ctx:clock() - began, "max")
    if rounds == 0 and spent < SECONDS_PER_ROUND then
      repeats = repeats * 2
    else
      rounds, best = rounds + 1, math.min(best, spent / repeats)
    end
  end
  return best
end

---@param ctx jobrun.Context
local function run(ctx)
  if #ctx.args == 0 then
    ctx.comm:allreduce(tensor.ones { 1 })
  end
  for _, case in ipairs(ctx.args) do
    local name, bytes, dtype = case:match("^(.-):(%d+):?(.*)$")
    print(case, measure(ctx, name, assert(math.tointeger(bytes)), dtype ~= "" and dtype or "float32"))
  end
end

return { hooks = { run = run } }
