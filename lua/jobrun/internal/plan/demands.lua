-- `launch.parallel`: what each of a sweep's runs needs to itself, and what there is to share out. It does no I/O.
local text = require "jobrun.internal.base.text"
local user_error = require "jobrun.internal.base.user_error"

local demands = {}

local NO_GPUS = { [""] = true, ["-1"] = true }

---@class jobrun.Machine
---@field gpus string[] As CUDA_VISIBLE_DEVICES names them.
---@field cpus integer[] Neighbours share a core.
---@field cores integer Fewer than those, under a quota.

---@class jobrun.Sharing
---@field pools {gpus: string[], cpus: integer[]}
---@field demands jobrun.Demand[] One for each run. A count of 0 means that it shares all the cores.
---@field limit integer The most runs at once.
---@field most_ranks integer At once.
---@field cores_per_rank number What a rank can count on.
---@field warning? string

---@param run jobrun.Run
---@return boolean
function demands.may_use_gpus(run)
  if run.traits.has_collectives then
    return run.device == "cuda"
  end
  return run.launch.device ~= "cpu" and not NO_GPUS[tostring((run.launch.env or {}).CUDA_VISIBLE_DEVICES)]
end

---@param runs jobrun.Run[]
---@param machine jobrun.Machine
local function check(runs, machine)
  local first = runs[1]
  if first.identity.size > 1 then
    user_error.raise(
      "launch.parallel is %d, but runs go side by side only under one jobrun, and this job has %d; "
        .. "use --parallel 1, or `jobrun submit` for a job array",
      first.launch.parallel,
      first.identity.size
    )
  elseif first.master_port then
    user_error.raise "runs that go side by side can't share --master-port; leave it out, and each gets a free port"
  end
  for _, run in ipairs(runs) do
    local variables = run.tree.fields.launch.fields.env
    local chooses_gpus = variables and variables.fields and variables.fields.CUDA_VISIBLE_DEVICES
    if chooses_gpus and machine.gpus[1] and demands.may_use_gpus(run) then
      user_error.raise(
        "launch.env sets CUDA_VISIBLE_DEVICES, so runs that go side by side would share GPUs; "
          .. "set it for jobrun itself, which shares those out"
      )
    end
  end
end

---@param sizes integer[] They are sorted.
---@param count integer
---@return integer
local function sum_of_largest(sizes, count)
  table.sort(sizes)
  local sum = 0
  for index = math.max(#sizes - count, 0) + 1, #sizes do
    sum = sum + sizes[index]
  end
  return sum
end

---@param sizes integer[]
---@param room integer
---@return integer count The most that fit at once. One that is too large has all the room.
local function most_that_fit(sizes, room)
  table.sort(sizes)
  for index, size in ipairs(sizes) do
    room = room - size
    if room < 0 then
      return math.max(index - 1, 1)
    end
  end
  return #sizes
end

---@param wanted integer|"auto"
---@param on_gpus integer[] The ranks of each run there.
---@param gpus integer
---@return string?
local function warning_about(wanted, on_gpus, gpus)
  local fitting = most_that_fit(on_gpus, gpus)
  local expected = math.min(math.tointeger(wanted) or 2, #on_gpus)
  if fitting >= expected or wanted == "auto" and gpus == 1 then
    return nil
  end
  return ("only %s at a time can have GPUs, which are never shared: the job has %d, and a run takes %d; %s"):format(
    text.count(fitting, "run"),
    gpus,
    math.min(on_gpus[1], gpus),
    on_gpus[1] > 1 and "give each fewer with -n, or use --device cpu" or "to run on the CPU, use --device cpu"
  )
end

---Refuses what can't go side by side.
---@param runs jobrun.Run[] Their `launch.parallel` is not 1.
---@param machine jobrun.Machine
---@return jobrun.Sharing
function demands.of(runs, machine)
  check(runs, machine)
  local wanted, on_gpus, on_cpus, uses_gpus = runs[1].launch.parallel, {}, {}, {}
  for index, run in ipairs(runs) do
    uses_gpus[index] = machine.gpus[1] ~= nil and demands.may_use_gpus(run)
    table.insert(uses_gpus[index] and on_gpus or on_cpus, run.identity.ranks)
  end
  local gpu_runs, cpu_runs = most_that_fit(on_gpus, #machine.gpus), math.tointeger(wanted) or #on_cpus
  local cpu_ranks = sum_of_largest(on_cpus, cpu_runs)
  if wanted == "auto" then
    cpu_runs, cpu_ranks = most_that_fit(on_cpus, machine.cores), math.min(cpu_ranks, machine.cores)
  end
  local limit = math.min(math.tointeger(wanted) or #runs, gpu_runs + math.min(cpu_runs, #on_cpus))
  local gpu_ranks = sum_of_largest(on_gpus, math.min(gpu_runs, limit))
  local cpus_per_rank = #machine.cpus // math.max(cpu_ranks, 1)
  ---@type jobrun.Sharing
  local sharing = {
    pools = { gpus = machine.gpus, cpus = table.move(machine.cpus, 1, cpus_per_rank * cpu_ranks, 1, {}) },
    demands = {},
    limit = limit,
    most_ranks = gpu_ranks + math.max(cpu_ranks, on_cpus[#on_cpus] or 0),
    cores_per_rank = machine.cores / (cpu_ranks + math.min(gpu_ranks, #machine.gpus)),
    warning = warning_about(wanted, on_gpus, #machine.gpus),
  }
  for index, run in ipairs(runs) do
    local ranks = run.identity.ranks
    if uses_gpus[index] then
      sharing.demands[index] = { pool = "gpus", count = math.min(ranks, #machine.gpus) }
    else
      sharing.demands[index] = { pool = "cpus", count = math.min(ranks, cpu_ranks) * cpus_per_rank }
    end
  end
  return sharing
end

return demands
