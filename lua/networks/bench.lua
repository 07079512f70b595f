-- Times and verifies the collectives. The columns are those of nccl-tests.
local jobrun = require "jobrun"
local lazy = require "jobrun.internal.base.lazy"
local option = require "jobrun.option"
local tensor = require "jobrun.tensor"

local json_writer = lazy "jobrun.internal.data.json_writer"

local bench = {}

local NAMES = {
  "allreduce",
  "broadcast",
  "reduce",
  "allgather",
  "reduce_scatter",
  "alltoall",
  "gather",
  "scatter",
  "sendrecv",
  "barrier",
}
local ROUNDS = 5

bench.options = {
  collectives = option.list { of = "string", default = NAMES, help = "which to time" },
  dtype = option.choice {
    "float32",
    "float64",
    "float16",
    "bfloat16",
    "int8",
    "uint8",
    "int32",
    "int64",
    default = "float32",
  },
  min_bytes = option.integer { default = 8, min = 1 },
  max_bytes = option.integer { default = 32 << 20, min = 1 },
  factor = option.integer { default = 4, min = 2, help = "from one size to the next" },
  seconds = option.number { default = 0.05, min = 0, help = "spent on each size" },
  json = option.boolean { default = false },
}

---@class bench.Kind
---@field bus fun(ranks: integer): number From algorithm bandwidth to bus bandwidth.
---@field wide_in? boolean It holds a piece for each rank, as with the next.
---@field wide_out? boolean
---@field call fun(comm: jobrun.Comm, out: jobrun.Tensor, input: jobrun.Tensor)
---@field source fun(rank: integer, piece: integer, ranks: integer): integer|"all"|nil Whose data a piece of the output is.

local function whole()
  return 1
end

local function all_but_own(ranks)
  return (ranks - 1) / ranks
end

-- stylua: ignore
---@type table<string, bench.Kind>
local KINDS = {
  allreduce = { bus = function(ranks) return 2 * all_but_own(ranks) end,
    call = function(comm, out) comm:allreduce(out) end, source = function() return "all" end },
  broadcast = { bus = whole,
    call = function(comm, out) comm:broadcast(out, 0) end, source = function() return 0 end },
  reduce = { bus = whole,
    call = function(comm, out) comm:reduce(out) end, source = function(rank) return rank == 0 and "all" or rank end },
  allgather = { bus = all_but_own, wide_out = true,
    call = function(comm, out, input) comm:allgather(out, input) end, source = function(_, piece) return piece end },
  reduce_scatter = { bus = all_but_own, wide_in = true,
    call = function(comm, out, input) comm:reduce_scatter(out, input) end, source = function() return "all" end },
  alltoall = { bus = all_but_own, wide_in = true, wide_out = true,
    call = function(comm, out, input) comm:alltoall(out, input) end, source = function(_, piece) return piece end },
  gather = { bus = all_but_own, wide_out = true,
    call = function(comm, out, input) comm:gather(out, input) end,
    source = function(rank, piece) return rank == 0 and piece or nil end },
  scatter = { bus = all_but_own, wide_in = true,
    call = function(comm, out, input) comm:scatter(out, input) end, source = function() return 0 end },
  barrier = { bus = whole, call = function(comm) comm:barrier() end, source = function() end },
  sendrecv = { bus = whole,
    call = function(comm, out, input)
      comm:sendrecv(out, (comm.rank - 1) % comm.size, input, (comm.rank + 1) % comm.size)
    end,
    source = function(rank, _, ranks) return (rank - 1) % ranks end },
}

---Zeros and ones. Most ranks of a large job give only zeros, so that a sum is exact in every dtype.
---@param ctx jobrun.Context
---@param rank integer
---@param count integer
---@return jobrun.Tensor
local function data_of(ctx, rank, count)
  local counts = rank % (ctx.world_size // 100 + 1) == 0
  return tensor
    .zeros({ count }, "float32", ctx.device)
    :uniform_(rank, 0, counts and 1.99 or 0)
    :to("uint8")
    :to(ctx.opt.dtype)
end

---@param ctx jobrun.Context
---@param kind bench.Kind
---@param out jobrun.Tensor
---@param count integer
---@return integer
local function count_wrong(ctx, kind, out, count)
  local ranks, wrong = ctx.world_size, 0
  local function piece_from(rank)
    if kind.wide_in then
      return data_of(ctx, rank, count * ranks):rows(ctx.rank * count + 1, count)
    end
    return data_of(ctx, rank, count)
  end
  local pieces = kind.wide_out and ranks or 1
  for piece = 0, pieces - 1 do
    local source = kind.source(ctx.rank, piece, ranks)
    if source then
      local expected = piece_from(source == "all" and 0 or source)
      if source == "all" then
        for rank = 1, ranks - 1 do
          expected:add_(piece_from(rank))
        end
      end
      wrong = wrong + count - math.floor(expected:eq_(out:rows(piece * count + 1, count)):sum())
    end
  end
  return ctx.comm:allreduce(wrong)
end

---@param ctx jobrun.Context
---@param call function
---@param out jobrun.Tensor
---@param input jobrun.Tensor
---@return number seconds The median of several rounds, each by its slowest rank.
local function time(ctx, call, out, input)
  local comm, repeats, rounds = ctx.comm, 1, {}
  while #rounds < ROUNDS do
    comm:barrier()
    local began = ctx:clock()
    for _ = 1, repeats do
      call(comm, out, input)
    end
    if ctx.device ~= "cpu" then
      comm:barrier()
    end
    local spent = comm:allreduce(ctx:clock() - began, "max")
    if #rounds == 0 and spent < ctx.opt.seconds / ROUNDS / 2 then
      repeats = repeats * 2
    else
      rounds[#rounds + 1] = spent / repeats
    end
  end
  table.sort(rounds)
  return rounds[ROUNDS // 2 + 1]
end

---@param ctx jobrun.Context
---@param name string
---@param bytes integer
---@return table? row
local function measure(ctx, name, bytes)
  local kind, ranks, dtype = KINDS[name], ctx.world_size, ctx.opt.dtype
  local element = #tensor.zeros({ 1 }, dtype):tobytes()
  local pieces = (kind.wide_in or kind.wide_out) and ranks or 1
  local count = name == "barrier" and 0 or bytes // element // pieces
  if count == 0 and name ~= "barrier" then
    return nil
  end
  local input, out =
    data_of(ctx, ctx.rank, count * (kind.wide_in and ranks or 1)),
    data_of(ctx, ctx.rank, count * (kind.wide_out and ranks or 1))
  kind.call(ctx.comm, out, input)
  local wrong, size = count_wrong(ctx, kind, out, count), count * pieces * element
  local seconds = time(ctx, kind.call, out:fill(0), input)
  local row = { collective = name, size = size, count = count, type = dtype, time_us = seconds * 1e6, wrong = wrong }
  row.algbw, row.busbw = size / seconds / 1e9, size / seconds / 1e9 * kind.bus(ranks)
  return row
end

---@param ctx jobrun.Context
---@param show fun(row: table)
local function measure_all(ctx, show)
  local opt = ctx.opt
  for _, name in ipairs(opt.collectives) do
    local bytes = opt.min_bytes
    while bytes <= (name == "barrier" and opt.min_bytes or opt.max_bytes) do
      local row = measure(ctx, name, bytes)
      bytes = bytes * opt.factor
      if row then
        show(row)
      end
    end
  end
end

---Before any rank starts.
---@param opt table
function bench.configure(opt)
  for _, name in ipairs(opt.collectives) do
    if not KINDS[name] then
      error(("'%s' is no collective; there are %s"):format(name, table.concat(NAMES, ", ")), 0)
    end
  end
end

local function print_heading()
  local format = "%-15s%12s%12s%10s%12s%14s%14s%8s\n"
  io.write(
    format:format("collective", "size (B)", "count", "type", "time (us)", "algbw (GB/s)", "busbw (GB/s)", "wrong")
  )
end

---@param row table
local function print_row(row)
  local format = "%-15s%12d%12d%10s%12.2f%14.2f%14.2f%8d\n"
  io.write(format:format(row.collective, row.size, row.count, row.type, row.time_us, row.algbw, row.busbw, row.wrong))
end

---@param opt table
---@param ctx jobrun.Context
---@return {train: function}
function bench.new(opt, ctx)
  local function train()
    local rows, wrong = {}, 0
    if not opt.json then
      print_heading()
    end
    measure_all(ctx, function(row)
      rows[#rows + 1], wrong = row, wrong + row.wrong
      if not opt.json then
        print_row(row)
      end
    end)
    local all = {
      ranks = ctx.world_size,
      nodes = ctx.nodes,
      device = ctx.device,
      backend = ctx.backend,
      results = jobrun.list(rows),
    }
    if opt.json then
      io.write(json_writer.encode(all, "  ") .. "\n")
    end
    if wrong ~= 0 then
      error(("%d elements were wrong"):format(wrong), 0)
    end
    return true
  end
  return { train = train }
end

return bench
