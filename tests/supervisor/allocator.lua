-- Which runs go side by side, and on what.
local allocator = require "jobrun.internal.supervisor.allocator"
local check = require "check"
local demands = require "jobrun.internal.plan.demands"

local function range(count)
  local numbers = {}
  for index = 1, count do
    numbers[index] = index - 1
  end
  return numbers
end

local function on_gpus(counts, gpus, limit)
  local wanted = {}
  for index, count in ipairs(counts) do
    wanted[index] = { pool = "gpus", count = count }
  end
  return allocator.new({ gpus = range(gpus) }, wanted, limit or math.huge)
end

---@return table[] grants All that can start now.
local function take_all(queue)
  local grants = {}
  for grant in queue.take, queue do
    table.insert(grants, grant)
  end
  return grants
end

local function units_of(grants)
  local units = {}
  for _, grant in ipairs(grants) do
    units[grant.index] = grant.units
  end
  return units
end

---@return jobrun.Sharing
local function sharing_of(parallel, ranks, machine, devices)
  local runs = {}
  for index, count in ipairs(ranks) do
    runs[index] = {
      launch = { parallel = parallel, device = devices and devices[index] or "auto" },
      identity = { size = 1, ranks = count },
      traits = {},
      tree = { fields = { launch = { fields = {} } } },
    }
  end
  local cpus = range(machine.cpus)
  return demands.of(runs, { gpus = range(machine.gpus or 0), cpus = cpus, cores = machine.cores or #cpus })
end

local function first_wave(...)
  local sharing = sharing_of(...)
  return units_of(take_all(allocator.new(sharing.pools, sharing.demands, sharing.limit)))
end

return check.job {
  ["a run that fits passes one that waits, which starts once enough are free"] = function()
    local queue = on_gpus({ 2, 3, 1, 1, 1 }, 4)
    local grants = take_all(queue)
    check.equal(units_of(grants), { [1] = { 0, 1 }, [3] = { 2 }, [4] = { 3 } })
    queue:give_back(grants[1])
    queue:give_back(grants[3])
    check.equal(units_of(take_all(queue)), { [2] = { 0, 1, 3 } })
    check.equal({ queue.running, queue.waiting }, { 2, 1 })
  end,

  ["what a stuck process holds is not given out again"] = function()
    local queue = on_gpus({ 1, 1, 2 }, 2, 1)
    queue:give_back(queue:take(), true)
    local second = queue:take()
    check.equal(second.units, { 1 })
    queue:give_back(second)
    check.equal({ queue:take(), queue.waiting }, { nil, 1 })
  end,

  ["in any order of endings, no unit has two runs, none idles in vain, and each run starts once"] = function()
    for _ = 1, 200 do
      local gpus, limit, counts = math.random(8), math.random(8), {}
      for index = 1, 20 do
        counts[index] = math.random(gpus)
      end
      local queue, running, owners, free = on_gpus(counts, gpus, limit), {}, {}, gpus
      repeat
        for _, grant in ipairs(take_all(queue)) do
          check.equal(#grant.units, counts[grant.index])
          counts[grant.index], free = nil, free - #grant.units
          table.insert(running, grant)
          for _, unit in ipairs(grant.units) do
            assert(not owners[unit])
            owners[unit] = grant
          end
        end
        assert(#running <= limit)
        for _, count in pairs(counts) do
          assert(count > free or #running == limit)
        end
        local ended = table.remove(running, math.random(#running))
        queue:give_back(ended)
        for _, unit in ipairs(ended.units) do
          owners[unit], free = nil, free + 1
        end
      until #running == 0 and not next(counts)
    end
  end,

  ["cores are shared out by ranks"] = function()
    check.equal(first_wave("auto", { 1, 1, 1 }, { cpus = 2 }), { { 0 }, { 1 } })
    check.equal(first_wave("auto", { 1, 2 }, { cpus = 7 }), { { 0, 1 }, { 2, 3, 4, 5 } })
    check.equal(first_wave(2, { 1, 1, 1 }, { cpus = 4 }), { { 0, 1 }, { 2, 3 } })
    check.equal(first_wave("auto", { 4, 4 }, { cpus = 2 }), { { 0, 1 } })
  end,

  ["auto keeps to a quota"] = function()
    check.equal(first_wave("auto", { 1, 1, 1 }, { cpus = 5, cores = 2 }), { { 0, 1 }, { 2, 3 } })
  end,

  ["a number is obeyed on too few cores, and not on too few GPUs"] = function()
    check.equal(first_wave(3, { 1, 1, 1, 1 }, { cpus = 2 }), { {}, {}, {} })
    check.equal(first_wave(3, { 1, 1, 1, 1 }, { cpus = 8, gpus = 2 }), { { 0 }, { 1 } })
    assert(sharing_of(3, { 1, 1, 1 }, { cpus = 8, gpus = 2 }).warning:find "^only 2 runs at a time")
    check.equal(sharing_of(3, { 1, 1 }, { cpus = 8, gpus = 2 }).warning, nil)
  end,

  ["runs on the CPU go beside those on GPUs"] = function()
    local devices = { "auto", "auto", "cpu" }
    check.equal(first_wave("auto", { 1, 1, 1 }, { cpus = 2, gpus = 1 }, devices), { [1] = { 0 }, [3] = { 0, 1 } })
  end,
}
