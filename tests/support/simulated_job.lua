-- What tests and benchmarks need to make a coordinator, and to speak to it as agents do.
local simulated_job = {}

function simulated_job.hello(index, ranks)
  local name = "n" .. index
  return { index = index, ranks = ranks, host = name, node = name, machine = name, ports = { 1 }, has_mpi = false }
end

function simulated_job.shape(size, least)
  local shape = { size = size, least = least, is_attached = false, where = "tcp://n0:1" }
  shape.max_ranks, shape.max_world_size = 1024, 1 << 16
  return shape
end

function simulated_job.policy(ranks, settings, hooks)
  local launch = { join_timeout = 600, grace = 30, max_restarts = 0, collective_timeout = 600, stdin = 0 }
  for key, value in pairs(settings or {}) do
    launch[key] = value
  end
  return {
    launch = launch,
    ranks = ranks,
    has_collectives = true,
    dir = "/run",
    may_restart = launch.max_restarts > 0,
    hooks = hooks or {},
  }
end

---All of an order to start that isn't the coordinator's.
function simulated_job.start()
  local start = { run = 1, dir = "/run", resumed = false, nonce = "", port = 1, device = "cpu", is_afresh = false }
  start.description, start.args_text, start.replaced, start.probe, start.is_private = "", "", {}, "", false
  start.choices = {}
  return start
end

return simulated_job
