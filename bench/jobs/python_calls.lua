-- For bench/python.py: what it costs to cross between Lua and Python. Rank 0 prints one figure.
local system = require "jobrun.internal.c.system"

local measures = {}

function measures.call(probe, calls)
  local echo = probe.echo
  local began = system.clock()
  for index = 1, calls do
    echo(index)
  end
  return (system.clock() - began) / calls * 1e6
end

function measures.should_stop(probe, calls)
  return probe.time_should_stop(calls)
end

function measures.log_metrics(probe, calls)
  return probe.time_log_metrics(calls)
end

---In MB, of Lua's process and Python's together. The first tenth of the calls brings both to their working size.
function measures.growth(probe, calls)
  local function peak_after(count)
    for _ = 1, count do
      probe.Thing()
    end
    return probe.peak_megabytes(system.pid()) + probe.peak_megabytes("self")
  end
  local before = peak_after(calls // 10)
  return peak_after(calls) - before
end

return {
  measure = "call",
  calls = 20000,
  launch = { device = "cpu" },
  hooks = {
    run = function(ctx)
      print(measures[ctx.opt.measure](ctx:python().import "python_probe", ctx.opt.calls))
    end,
  },
}
