-- jobrun submit: stores each run's description now, and has Slurm resume it.
local arguments = require "jobrun.cli.arguments"
local directory = require "jobrun.run.directory"
local fs = require "jobrun.base.fs"
local output = require "jobrun.cli.output"
local refusal = require "jobrun.base.refusal"
local system = require "jobrun.native.system"
local text = require "jobrun.base.text"

---@param runs jobrun.Run[]
---@return string
local function script_for(runs)
  local sbatch, program = require "jobrun.cluster.sbatch", assert(system.read_link("/proc/self/exe"))
  local function allocation(run)
    return (sbatch.script({ run }, program):gsub("\ndirs=%(.*", ""))
  end
  for _, run in ipairs(#runs > 1 and runs or {}) do
    if allocation(run) ~= allocation(runs[1]) then
      refusal.raise(
        "the runs of a job array share one kind of allocation, and run %d needs another; submit it apart",
        run.number
      )
    end
  end
  return sbatch.script(runs, program)
end

---@param runs jobrun.Run[]
---@param script_path string
local function withdraw(runs, script_path)
  os.remove(script_path)
  for _, run in ipairs(runs) do
    for _, name in ipairs { "config.yaml", "status.json", "rank0.log", run.runs_programs and "config.json" or nil } do
      os.remove(run.dir .. "/" .. name)
    end
    os.remove(run.dir)
  end
end

---@param runs jobrun.Run[]
---@param request jobrun.Request
---@param script string
---@return string
local function submit(runs, request, script)
  for _, run in ipairs(runs) do
    local status, locks = directory.open(run, request)
    status.state, status.slurm_job = "submitted", nil
    local problem = directory.write_status(status)
    directory.unlock(locks)
    if problem then
      refusal.raise("%s", problem)
    end
  end
  local folder = #runs[1].combination > 0 and fs.split(runs[1].dir) or runs[1].dir
  local path = folder .. "/job.sbatch"
  local pipe = fs.replace(path, script) and io.popen("sbatch --parsable " .. text.shell_word(path))
  local id = pipe and pipe:read("a"):match("^%d+")
  if not (pipe and pipe:close() and id) then
    withdraw(runs, path)
    refusal.raise("sbatch did not take the job; `jobrun submit --dry-run` shows the script")
  end
  return ("submitted %s as Slurm job %s, in %s\n"):format(text.count(#runs, "run"), id, folder)
end

---@param words string[]
---@return integer status
return function(words)
  local request = arguments.parse("submit", words)
  return arguments.answer_help(request)
    or output(function()
      local runs = require("jobrun.job.plan").runs(require("jobrun.job.description").read(request))
      for _, run in ipairs(runs) do
        directory.check_free(run)
      end
      local script = script_for(runs)
      return request["dry-run"] and script or submit(runs, request, script)
    end)
end
