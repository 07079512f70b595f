-- jobrun submit: stores each run's description now, and has Slurm resume it.
local arguments = require "jobrun.internal.cli.arguments"
local directory = require "jobrun.internal.rundir.directory"
local fs = require "jobrun.internal.base.fs"
local lazy = require "jobrun.internal.base.lazy"
local output = require "jobrun.internal.cli.output"
local status_file = require "jobrun.internal.rundir.status_file"
local system = require "jobrun.internal.c.system"
local text = require "jobrun.internal.base.text"
local user_error = require "jobrun.internal.base.user_error"

local checkout = lazy "jobrun.internal.platform.checkout"
local code_record = lazy "jobrun.internal.rundir.code_record"
local code_sources = lazy "jobrun.internal.plan.code_sources"
local description = lazy "jobrun.internal.config.description"
local plan = lazy "jobrun.internal.plan"
local sbatch = lazy "jobrun.internal.cli.sbatch"
local slurm_queue = lazy "jobrun.internal.platform.slurm_queue"
local stored_sweep = lazy "jobrun.internal.plan.stored_sweep"

-- As the shell reports it.
local NOT_FOUND = 127

---@param runs jobrun.Run[]
---@return string
local function script_for(runs)
  local program = assert(system.read_link("/proc/self/exe"))
  local function allocation(run)
    return (sbatch.script({ run }, program):gsub("\ndirs=%(.*", ""))
  end
  for _, run in ipairs(runs) do
    if run ~= runs[1] and allocation(run) ~= allocation(runs[1]) then
      user_error.raise(
        "the runs of a job array share one kind of allocation, and run %d needs another; submit it apart",
        run.number
      )
    end
  end
  return sbatch.script(runs, program)
end

---What a submission has put on the disk so far.
---@alias jobrun.Submitted {runs: jobrun.Run[], files: string[]}

---@param made jobrun.Submitted
local function withdraw(made)
  for _, path in ipairs(made.files) do
    os.remove(path)
  end
  for _, run in ipairs(made.runs) do
    directory.withdraw(run)
    os.remove(run.dir)
  end
end

---@param runs jobrun.Run[]
---@param request jobrun.Request
---@param script {path: string, text: string}
---@param made jobrun.Submitted
local function store(runs, request, script, made)
  local is_private, root = false, code_sources.checkout(runs[1])
  local revision = root and checkout.decode(checkout.describe_in_child(root))
  if #runs[1].combination > 0 then
    table.insert(made.files, stored_sweep.create(runs, request).paths[1])
  end
  for _, run in ipairs(runs) do
    local opened = directory.open(run, request)
    local status = opened.status
    table.insert(made.runs, run)
    status.state, status.slurm_job, status.slurm_restarts = "submitted", nil, nil
    if revision and not fs.kind(run.dir .. "/source.diff", true) then
      code_record.store_revision(status, revision, 0)
      table.insert(made.files, run.dir .. "/source.diff")
    end
    local problem = status_file.write(status)
    directory.unlock(opened.locks)
    if problem then
      user_error.raise("%s", problem)
    end
    is_private = is_private or opened.is_private
  end
  local _, reason
  if fs.exists(script.path, true) then
    _, reason = fs.set_aside(script.path)
  end
  if not reason then
    _, reason = fs.replace(script.path, script.text, is_private)
  end
  if reason then
    user_error.raise("cannot write %s: %s", script.path, reason)
  end
  table.insert(made.files, script.path)
end

---@param command string
---@return string output
---@return integer status
local function run_command(command)
  local pipe = io.popen(command)
  if not pipe then
    return "", NOT_FOUND
  end
  local printed = pipe:read("a") or ""
  local _, how, code = pipe:close()
  return printed, how == "signal" and 128 + code or code or 1
end

---Some sites print a banner before it.
---@param printed string
---@return string? id
local function id_in(printed)
  local id
  for line in printed:gmatch("[^\r\n]+") do
    id = line:match("^%s*(%d+)%s*$")
      or line:match("^(%d+);[%w_.-]+%s*$")
      or line:match("^Submitted batch job (%d+)")
      or id
  end
  return id
end

---sbatch also fails when only its answer was lost. So Slurm is asked, and then the runs, which may have ended since.
---@param runs jobrun.Run[]
---@param script_path string
---@return boolean
local function has_no_job(runs, script_path)
  if slurm_queue.has_script(script_path, true) ~= false then
    return false
  end
  for _, run in ipairs(runs) do
    if (user_error.catch(status_file.read, run.dir) or {}).state ~= "submitted" then
      return false
    end
  end
  return true
end

---@param runs jobrun.Run[]
---@param request jobrun.Request
---@param script_text string
---@return string report
---@return integer status With sbatch's --wait, the job's.
local function submit(runs, request, script_text)
  local folder = #runs[1].combination > 0 and fs.split(runs[1].dir) or runs[1].dir
  local path, made = folder .. "/job.sbatch", { runs = {}, files = {} }
  local _, problem = user_error.catch(store, runs, request, { path = path, text = script_text }, made)
  if problem then
    withdraw(made)
    user_error.raise("%s", problem)
  end
  local printed, status = run_command("sbatch --parsable " .. text.shell_word(path))
  local id = id_in(printed)
  if not id then
    io.stderr:write(printed)
  end
  if not id and status ~= 0 then
    if status == NOT_FOUND and printed == "" or has_no_job(runs, path) then
      withdraw(made)
      user_error.raise("sbatch did not take the job; `jobrun submit --dry-run` shows the script")
    end
    user_error.raise(
      "sbatch failed with status %d, but Slurm may have the job, so %s stays; look with squeue",
      status,
      folder
    )
  elseif status ~= 0 then
    io.stderr:write(
      ("jobrun: sbatch ended with status %d; see `jobrun status %s`\n"):format(status, text.shell_word(folder))
    )
  end
  local job = id and "Slurm job " .. id or "a Slurm job whose id sbatch didn't print"
  return ("submitted %s as %s, in %s\n"):format(text.count(#runs, "run"), job, folder), status
end

---@param words string[]
---@return integer status
return function(words)
  local request, sbatch_status = arguments.parse("submit", words), 0
  local status = arguments.answer_help(request)
    or output(function()
      local runs = plan.freeze(plan.runs(description.read(request)))
      for _, run in ipairs(runs) do
        directory.check_free(run)
      end
      local report = script_for(runs)
      if not request["dry-run"] then
        report, sbatch_status = submit(runs, request, report)
      end
      return report
    end)
  return sbatch_status ~= 0 and sbatch_status or status
end
