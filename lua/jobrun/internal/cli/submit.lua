-- jobrun submit: stores each run's description now, and has Slurm resume it.
local arguments = require "jobrun.internal.cli.arguments"
local fs = require "jobrun.internal.base.fs"
local lazy = require "jobrun.internal.base.lazy"
local output = require "jobrun.internal.cli.output"
local user_error = require "jobrun.internal.base.user_error"

local description = lazy "jobrun.internal.config.description"
local directory = lazy "jobrun.internal.rundir.directory"
local liveness = lazy "jobrun.internal.rundir.liveness"
local plan = lazy "jobrun.internal.plan"
local resumption = lazy "jobrun.internal.plan.resumption"
local submission = lazy "jobrun.internal.cli.submission"
local sweep_resumption = lazy "jobrun.internal.plan.sweep_resumption"

---@param status? jobrun.Status
---@return boolean
local function is_under_way(status)
  return status ~= nil and (status.state == "running" or liveness.is_queued(status) == true)
end

---A launcher or hosts may have given it a size that its description doesn't ask for.
---@param run jobrun.Run
---@return jobrun.Run run
local function with_size_checked(run)
  local launch, earlier = assert(run.tree.fields.launch.fields), assert(run.earlier)
  local nodes, ranks = launch.nodes.value, launch.ranks_per_node.value
  local is_same = math.type(nodes) and (math.type(ranks) and ranks or 1) * nodes == earlier.world_size
  if earlier.world_size and not (earlier.queued or is_same) then
    local warning = "jobrun: warning: the run had %s ranks, and is queued with nodes=%s and ranks_per_node=%s; "
      .. "--nodes, -n and --slurm change that\n"
    io.stderr:write(warning:format(earlier.world_size, nodes, ranks))
  end
  return run
end

---@param request jobrun.Request For the folder of a run or a sweep.
---@return jobrun.Run[]
local function plan_again(request)
  for _, override in ipairs(request.overrides) do
    if override.key == "launch.dir" then
      user_error.raise "a run goes on in its own directory, so it takes no --dir"
    end
  end
  local dir, idle = request.config, {}
  local sweep, left = sweep_resumption.find(dir)
  if not sweep and is_under_way((user_error.catch(liveness.status_of, dir))) then
    user_error.raise("%s is running, or in Slurm's queue; wait for it, or end it with scancel", dir)
  elseif not sweep then
    return { with_size_checked(resumption.plan(request, dir)) }
  end
  for _, entry in ipairs(assert(left)) do
    idle[#idle + 1] = not is_under_way(entry.status) and entry or nil
  end
  if not idle[1] then
    user_error.raise("each run of %s has succeeded, is running, or is in Slurm's queue", dir)
  end
  return sweep_resumption.plan(request, assert(sweep), idle)
end

---@param words string[]
---@return integer status
return function(words)
  local request, sbatch_status = arguments.parse("submit", words), 0
  local status = arguments.answer_help(request)
    or output(function()
      local is_again = fs.kind(request.config) == "folder"
      local runs = plan.freeze(is_again and plan_again(request) or plan.runs(description.read(request)))
      for _, run in ipairs(request.sweep and {} or runs) do
        directory.check_free(run)
      end
      local report
      report, sbatch_status = submission.make(runs, request)
      return report
    end)
  return sbatch_status ~= 0 and sbatch_status or status
end
