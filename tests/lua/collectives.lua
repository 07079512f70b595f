-- Every collective against a plain Lua reference, for every dtype and for sizes around each change of
-- algorithm. A rank's data depends on its number alone, so each can work out what the others hold.
local check = require "check"
local tensor = require "jobrun.tensor"

local cases = {}

local SIZES = { 0, 1, 3, 67, 1025, 4099 }
local COMBINE = {
  sum = function(a, b)
    return a + b
  end,
  prod = function(a, b)
    return a * b
  end,
  min = math.min,
  max = math.max,
}
COMBINE.avg = COMBINE.sum
-- An average of floats is scaled and then added, as in NCCL, so only it is rounded.
local AVERAGE_TOLERANCE = { float32 = 2e-6, float64 = 4e-15, float16 = 4e-3, bfloat16 = 4e-2 }

local known_values = {}

-- Small whole numbers, so that nine ranks' sums and products are exact in every dtype.
local function values_of(rank, count, dtype, op)
  local key = ("%d %d %s %s"):format(rank, count, dtype == "uint8", op == "prod")
  if known_values[key] then
    return known_values[key]
  end
  local values = {}
  known_values[key] = values
  for index = 1, count do
    local hash = (index * 7919 + rank * 104729 + index * rank * 31) % 1009
    if op == "prod" then
      values[index] = (index + rank) % 3 == 0 and 1 + hash % 3 or 1
    else
      values[index] = hash % 14 - (dtype == "uint8" and 0 or 6)
    end
  end
  return values
end

local known_results = {}

local function combined(size, count, dtype, op)
  local key = ("%d %d %s %s"):format(size, count, dtype == "uint8", op)
  if known_results[key] then
    return known_results[key]
  end
  local result, combine = table.move(values_of(0, count, dtype, op), 1, count, 1, {}), COMBINE[op]
  known_results[key] = result
  for rank = 1, size - 1 do
    local values = values_of(rank, count, dtype, op)
    for index = 1, count do
      result[index] = combine(result[index], values[index])
    end
  end
  return result
end

local function reduced(size, count, dtype, op)
  local result = table.move(combined(size, count, dtype, op), 1, count, 1, {})
  if op == "avg" then
    for index = 1, count do
      local mean = result[index] / size
      result[index] = dtype:find "int" and math.modf(mean) or mean
    end
  end
  return tensor.from(result, dtype):totable()
end

local function slice(list, piece, count)
  return table.move(list, piece * count + 1, (piece + 1) * count, 1, {})
end

local function joined(size, piece_of)
  local all = {}
  for rank = 0, size - 1 do
    local piece = piece_of(rank)
    table.move(piece, 1, #piece, #all + 1, all)
  end
  return all
end

local function check_reductions(comm, device, dtype, count, op, root)
  local label = ("%s of %d %s"):format(op, count, dtype)
  local function own(length)
    return tensor.from(values_of(comm.rank, length, dtype, op), dtype, device)
  end
  local expected = reduced(comm.size, count, dtype, op)
  local tolerance = op == "avg" and AVERAGE_TOLERANCE[dtype] or nil
  check.equal(comm:allreduce(own(count), op):totable(), expected, "allreduce " .. label, tolerance)
  check.equal(
    comm:reduce(own(count), op, root):totable(),
    comm.rank == root and expected or own(count):totable(),
    "reduce " .. label,
    tolerance
  )
  local piece = count // 4
  local input = own(piece * comm.size)
  local out = comm:reduce_scatter(tensor.zeros({ piece }, dtype, device), input, op)
  check.equal(
    out:totable(),
    slice(reduced(comm.size, piece * comm.size, dtype, op), comm.rank, piece),
    "reduce_scatter " .. label,
    tolerance
  )
  check.equal(input:totable(), own(piece * comm.size):totable(), "reduce_scatter's input")
end

local function check_moves(comm, device, dtype, count, root)
  local label, rank, size = (" of %d %s"):format(count, dtype), comm.rank, comm.size
  local function of(other)
    return values_of(other, count, dtype)
  end
  local function zeros(length)
    return tensor.zeros({ length }, dtype, device)
  end
  local own, all = tensor.from(of(rank), dtype, device), joined(size, of)
  local wide = tensor.from(values_of(rank, count * size, dtype), dtype, device)
  check.equal(comm:broadcast(own:clone(), root):totable(), of(root), "broadcast" .. label)
  check.equal(comm:allgather(zeros(count * size), own):totable(), all, "allgather" .. label)
  local gathered = comm:gather(rank == root and zeros(count * size) or nil, own, root)
  check.equal(gathered and gathered:totable(), rank == root and all or nil, "gather" .. label)
  local scattered = comm:scatter(zeros(count), rank == root and wide or nil, root)
  check.equal(scattered:totable(), slice(values_of(root, count * size, dtype), rank, count), "scatter" .. label)
  local exchanged = joined(size, function(other)
    return slice(values_of(other, count * size, dtype), rank, count)
  end)
  check.equal(comm:alltoall(zeros(count * size), wide):totable(), exchanged, "alltoall" .. label)
  check.equal(comm:alltoall(wide, wide):totable(), exchanged, "alltoall in place" .. label)
  -- In place for an odd count, and against the ring's direction.
  local step, given = count % 2 == 1 and -2 or 1, own:clone()
  local source, out = (rank - step) % size, step == 1 and zeros(count) or given
  check.equal(comm:sendrecv(out, source, given, (rank + step) % size):totable(), of(source), "sendrecv" .. label)
  if size > 1 then
    local before, received = (rank - 1) % size, zeros(count)
    if rank > 0 then
      comm:recv(received, before)
    end
    comm:send(own, (rank + 1) % size)
    if rank == 0 then
      received = comm:recv(received, before)
    end
    check.equal(received:totable(), of(before), "send" .. label)
  end
end

function cases.every_dtype_size_and_operation(ctx)
  local turn = 0
  for _, dtype in ipairs(check.DTYPES) do
    for _, count in ipairs(SIZES) do
      turn = turn + 1
      for _, op in ipairs { "sum", "prod", "min", "max", "avg" } do
        check_reductions(ctx.comm, ctx.device, dtype, count, op, turn % ctx.world_size)
      end
      check_moves(ctx.comm, ctx.device, dtype, count, turn % ctx.world_size)
    end
  end
end

function cases.large_tensors(ctx)
  local comm, size = ctx.comm, ctx.world_size
  for _, dtype in ipairs { "float32", "int64", "float16", "uint8" } do
    local function of(rank)
      return tensor.zeros({ 300007 }):uniform_(rank, 0, 20):to("int32"):to(dtype)
    end
    local sum, all = of(0), tensor.zeros({ size, 300007 }, dtype)
    for rank = 0, size - 1 do
      all:rows(rank + 1, 1):copy_(of(rank))
      if rank > 0 then
        sum:add_(of(rank))
      end
    end
    assert(comm:allreduce(of(ctx.rank):to(ctx.device)):tobytes() == sum:tobytes(), dtype)
    assert(comm:broadcast(of(ctx.rank):to(ctx.device), size - 1):tobytes() == of(size - 1):tobytes(), dtype)
    local out = tensor.zeros(all:shape(), dtype, ctx.device)
    assert(comm:allgather(out, of(ctx.rank):to(ctx.device)):tobytes() == all:tobytes(), dtype)
  end
  for _, dtype in ipairs { "float32", "int64", "uint8" } do
    local function of(rank)
      return tensor.zeros({ 40009 }):uniform_(rank, 0, 20):to("int32"):to(dtype)
    end
    local own, root = of(ctx.rank):to(ctx.device), size // 2
    local sum = comm:allreduce(own:clone())
    local all = comm:allgather(tensor.zeros({ size, 40009 }, dtype, ctx.device), own)
    local out = all:clone()
    local function is_own(result)
      return result:tobytes() == own:tobytes()
    end
    assert(comm:gather(out:fill(0), own, root):tobytes() == all:tobytes() or ctx.rank ~= root, dtype)
    assert(is_own(comm:scatter(own:clone():fill(0), out, root)), dtype)
    assert(comm:reduce(own:clone(), "sum", root):tobytes() == (ctx.rank == root and sum or own):tobytes(), dtype)
    comm:alltoall(out, all)
    assert(out:tobytes() == own:tobytes():rep(size), dtype)
    assert(comm:reduce_scatter(own:clone(), out):tobytes() == sum:tobytes(), dtype)
    local before = (ctx.rank - 1) % size
    assert(comm:sendrecv(own:clone(), before, own, (ctx.rank + 1) % size):tobytes() == of(before):tobytes(), dtype)
  end
  local function reduce_all(value, dtype, op)
    local result = comm:allreduce(tensor.zeros({ 40000 }, dtype):fill(value), op)
    return result:get(20000)
  end
  local greatest = reduce_all(ctx.rank == size // 2 and 0 / 0 or 1, "float32", "max")
  assert(greatest ~= greatest)
  check.equal(reduce_all(200, "uint8", "sum"), 200 * size % 256)
  check.equal(reduce_all(math.maxinteger, "int64", "sum"), math.maxinteger * size)
  check.equal(reduce_all(-ctx.rank, "int32", "min"), 1 - size)
end

function cases.float_sums_are_added_in_rank_order(ctx)
  for _, count in ipairs { 5, 1000, 100003 } do
    local expected = tensor.zeros({ count }):normal_(0)
    for rank = 1, ctx.world_size - 1 do
      expected:add_(tensor.zeros({ count }):normal_(rank))
    end
    local sum = ctx.comm:allreduce(tensor.zeros({ count }):normal_(ctx.rank))
    assert(sum:tobytes() == ctx.comm:broadcast_value(sum:tobytes()))
    -- Between nodes the order is fixed too, but it is another.
    assert(sum:sub_(expected):abs_():max() <= ((ctx.nodes > 1 or ctx.backend == "mpi") and 1e-5 or 0))
  end
end

function cases.a_view_is_reduced_alone(ctx)
  local whole = tensor.ones({ 9000 }, "float32", ctx.device)
  ctx.comm:allreduce(whole:rows(4, 8000))
  check.equal(
    { whole:get(3), whole:get(4), whole:get(8003), whole:get(8004) },
    { 1, ctx.world_size, ctx.world_size, 1 }
  )
end

function cases.numbers_keep_their_type(ctx)
  local comm, size = ctx.comm, ctx.world_size
  local total = comm:allreduce((1 << 55) + ctx.rank)
  check.equal({ total, math.type(total) }, { (size << 55) + size * (size - 1) // 2, "integer" })
  check.equal(comm:allreduce(ctx.rank == 0 and 0.5 or 1), size - 0.5)
  check.equal(comm:allreduce(ctx.rank, "avg"), (size - 1) / 2)
  check.equal(comm:allreduce(ctx.rank, "max"), size - 1)
  check.equal(comm:allreduce(tensor.from({ (1 << 55) + 1 }, "int64", ctx.device)):get(1), (size << 55) + size)
end

function cases.values_travel_whole(ctx)
  local function of(rank)
    return { rank = rank, [1.5] = false, text = ("\0\255"):rep(rank * 5000), nested = { { math.maxinteger, 0.1 }, {} } }
  end
  local root = ctx.world_size - 1
  check.equal(ctx.comm:broadcast_value(of(ctx.rank), root), of(root))
  check.equal(ctx.comm:broadcast_value(ctx.rank > 0 and print or nil), nil)
  check.equal(ctx.comm:broadcast_value(false), false)
  local all = ctx.comm:allgather_value(of(ctx.rank))
  for rank = 0, root do
    check.equal(all[rank + 1], of(rank))
  end
end

function cases.split_makes_independent_groups(ctx)
  local half = ctx.comm:split(ctx.rank % 2, -ctx.rank)
  local members = {}
  for rank = ctx.world_size - 1, 0, -1 do
    if rank % 2 == ctx.rank % 2 then
      members[#members + 1] = rank
    end
  end
  check.equal({ half.size, members[half.rank + 1] }, { #members, ctx.rank })
  check.equal(half:allgather_value(ctx.rank), members)
  for _ = 0, ctx.rank % 2 do
    check_reductions(half, ctx.device, "float32", 4099, "sum", half.size - 1)
    check_moves(half, ctx.device, "int32", 1025, half.size - 1)
  end
  check.equal(half:split(half.rank).size, 1)
  local without_first = ctx.comm:split(ctx.rank > 0 and 0 or nil)
  check.equal(without_first and without_first.size, ctx.rank > 0 and ctx.world_size - 1 or nil)
end

function cases.many_in_a_row_never_mix(ctx)
  local small, large = tensor.zeros({ 2 }, "int64", ctx.device), tensor.zeros({ 3000 }, "int64", ctx.device)
  for step = 1, 1000 do
    local data = step % 3 == 0 and large or small
    check.equal(ctx.comm:allreduce(data:fill(step)):get(data:numel()), step * ctx.world_size)
    check.equal(
      ctx.comm:broadcast(data:fill(step + ctx.rank), step % ctx.world_size):get(1),
      step + step % ctx.world_size
    )
  end
end

return check.job(cases)
