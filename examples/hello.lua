local function run(ctx)
  local total = ctx.comm:allreduce(ctx.rank + 1)
  ctx:print(("hello from rank %d of %d; the sum is %d"):format(ctx.rank, ctx.world_size, total))
end
return { hooks = { run = run } }
