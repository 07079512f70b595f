-- Times allreduce from Lua, and then has networks.timing do the same from C. Each line has the bytes,
-- and the seconds for a call to be queued and to be done.
local tensor = require "jobrun.tensor"

local ROUNDS, CALLS = 9, 20

local function setup(ctx)
  local comm, count = ctx.comm, 4
  while count * 4 <= ctx.opt.max_bytes do
    local t = tensor.zeros({ count }, "float32", ctx.device)
    for _ = 1, ROUNDS do
      comm:barrier()
      local began = ctx:clock()
      for _ = 1, CALLS do
        comm:allreduce(t)
      end
      local queued = ctx:clock()
      comm:barrier()
      print("Lua", count * 4, (queued - began) / CALLS, (ctx:clock() - began) / CALLS)
    end
    count = count * 16
  end
end

return { network = "timing", max_bytes = 16 << 20, hooks = { setup = setup } }
