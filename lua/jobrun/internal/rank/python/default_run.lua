-- The `run` hook of a job whose network is in Python, unless the job has its own.

---@param ctx jobrun.Context
local function run(ctx)
  local opt, python = ctx.opt, ctx:python()
  opt.world_size, opt.global_rank, opt.local_rank = ctx.world_size, ctx.rank, ctx.local_rank
  opt.distributed, opt.device = ctx.distributed, ctx.device
  python.init_torch()
  python.import("networks." .. opt.network).Network(opt, ctx.rank).train()
end

return run
