-- Jobs of scripts/gpu-check that go wrong, or seem to, in the way that `case` names. Rank 1 is at fault.
local checkpoint = require "jobrun.checkpoint"
local tensor = require "jobrun.tensor"

local cases, weights = {}, nil

function cases.none() end

---A tensor that the GPU takes some milliseconds over.
local function slow_tensor(ctx)
  for power = 18, 30 do
    local t = tensor.ones({ 1 << power }, "float32", ctx.device)
    t:add_(1):get(1)
    local began = ctx:clock()
    t:add_(1):get(1)
    if ctx:clock() - began > 0.002 or power == 30 then
      return t
    end
  end
end

function cases.killed(ctx, t)
  -- A second communicator must not hold up the abort.
  ctx.idle = ctx.comm:split(0)
  -- The others' next collective is queued, and this rank dies before its GPU comes to its own part.
  if ctx.rank == 1 then
    local slow = slow_tensor(ctx)
    for _ = 1, 200 do
      slow:add_(1)
    end
    ctx.comm:allreduce(t)
    os.execute("kill -9 " .. ctx.pid)
  end
  ctx.comm:allreduce(t):sum()
  ctx.comm:barrier()
end

function cases.hung(ctx, t)
  ctx:sleep(ctx.rank == 1 and 1000 or 0)
  ctx.comm:allreduce(t):sum()
end

function cases.deadlock(ctx, t)
  ctx.comm:send(t, (ctx.rank + 1) % ctx.world_size)
end

function cases.alone(ctx)
  ctx:sleep(ctx.rank == 1 and ctx.opt.launch.collective_timeout + 2 or 0)
end

local function run(ctx)
  weights = tensor.ones({ 1 << 20 }, "float32", ctx.device)
  local t = ctx.comm:allreduce(weights:clone())
  assert(t:get(1) == ctx.world_size, "the sum is wrong")
  print("summed on " .. ctx.backend)
  ctx.comm:barrier()
  cases[ctx.opt.case](ctx, t)
end

local function teardown(ctx)
  if ctx.is_main then
    local path = ctx.dir .. "/rescue.safetensors"
    checkpoint.write(path, { weights = weights:add_(1) })
    print("rescued " .. checkpoint.read(path).weights:get(1))
  end
end

return { case = "none", hooks = { run = run, teardown = teardown } }
