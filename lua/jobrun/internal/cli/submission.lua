-- Stores planned runs, and hands their scripts to Slurm. Nothing is removed once a job may exist.
local directory = require "jobrun.internal.rundir.directory"
local fs = require "jobrun.internal.base.fs"
local keypath = require "jobrun.internal.data.keypath"
local lazy = require "jobrun.internal.base.lazy"
local loop = require "jobrun.internal.loop"
local sbatch = require "jobrun.internal.cli.sbatch"
local sbatch_command = require "jobrun.internal.platform.sbatch_command"
local slurm_queue = require "jobrun.internal.platform.slurm_queue"
local status_file = require "jobrun.internal.rundir.status_file"
local system = require "jobrun.internal.c.system"
local text = require "jobrun.internal.base.text"
local user_error = require "jobrun.internal.base.user_error"

local checkout = lazy "jobrun.internal.platform.checkout"
local code_record = lazy "jobrun.internal.rundir.code_record"
local code_sources = lazy "jobrun.internal.plan.code_sources"
local stored_sweep = lazy "jobrun.internal.plan.stored_sweep"

local submission = {}

---One job or array.
---@class jobrun.Batch: jobrun.Queued
---@field runs jobrun.Run[]
---@field text string

---What a submission has put on the disk so far.
---@alias jobrun.Submitted {runs: jobrun.Run[], files: string[]}

---@param runs jobrun.Run[]
---@param program string
local function check_one_allocation(runs, program)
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
end

---@param runs jobrun.Run[]
---@param folder string
---@param is_again boolean Some of the sweep's earlier scripts may be in the queue, which knows its runs by them.
---@return jobrun.Batch[]
local function batches_of(runs, folder, is_again)
  local program, batches, scripts = assert(system.read_link("/proc/self/exe")), {}, 0
  local clusters = (keypath.get(runs[1].tree, "launch.slurm.clusters") or {}).value
  check_one_allocation(runs, program)
  local most = runs[2] and slurm_queue.longest_array() or 1
  for first = 1, #runs, most do
    local batch = { runs = table.move(runs, first, math.min(first + most - 1, #runs), 1, {}) }
    batch.text, batch.clusters = sbatch.script(batch.runs, program), type(clusters) == "string" and clusters or nil
    repeat
      scripts = scripts + 1
      batch.script = folder .. (scripts == 1 and "/job.sbatch" or ("/job.%d.sbatch"):format(scripts))
    until not (is_again and slurm_queue.has(batch))
    table.insert(batches, batch)
  end
  return batches
end

---A run that has been there before gets its status back.
---@param made jobrun.Submitted
local function withdraw(made)
  for _, path in ipairs(made.files) do
    os.remove(path)
  end
  for _, run in ipairs(made.runs) do
    if run.earlier then
      run.earlier.dir = run.dir
      status_file.write(run.earlier)
    else
      directory.withdraw(run)
      os.remove(run.dir)
    end
  end
end

---@param run jobrun.Run
---@param queued jobrun.Queued
---@param revision? jobrun.Revision
---@param made jobrun.Submitted
---@return boolean is_private
local function store_run(run, queued, revision, made)
  local opened = loop.run(function()
    return directory.open(run, run.description.request)
  end)
  local status = opened.status
  table.insert(made.runs, run)
  status.state, status.queued, status.slurm_job, status.slurm_restarts = "submitted", queued, nil, nil
  if revision and not run.earlier and not fs.kind(run.dir .. "/source.diff", true) then
    code_record.store_revision(status, revision, 0)
    table.insert(made.files, run.dir .. "/source.diff")
  end
  local problem = status_file.write(status)
  directory.unlock(opened.locks)
  if problem then
    user_error.raise("%s", problem)
  end
  return opened.is_private
end

---@param batch jobrun.Batch
---@param revision? jobrun.Revision
---@param made jobrun.Submitted
local function store_batch(batch, revision, made)
  local is_private = false
  for task, run in ipairs(batch.runs) do
    local queued = { script = batch.script, task = #run.combination > 0 and task or nil, clusters = batch.clusters }
    is_private = store_run(run, queued, revision, made) or is_private
  end
  local _, reason
  if fs.exists(batch.script, true) then
    _, reason = fs.set_aside(batch.script)
  end
  if not reason then
    _, reason = fs.replace(batch.script, batch.text, is_private)
  end
  if reason then
    user_error.raise("cannot write %s: %s", batch.script, reason)
  end
  table.insert(made.files, batch.script)
end

---@param runs jobrun.Run[]
---@param request jobrun.Request
---@param batches jobrun.Batch[]
---@param made jobrun.Submitted
local function store(runs, request, batches, made)
  local root = code_sources.checkout(runs[1])
  local revision = root and checkout.decode(checkout.describe_in_child(root))
  if #runs[1].combination > 0 and not request.sweep then
    table.insert(made.files, stored_sweep.create(runs, request).paths[1])
  end
  for _, batch in ipairs(batches) do
    store_batch(batch, revision, made)
  end
end

---sbatch also fails when only its answer was lost. So Slurm is asked, and then the runs, which may have ended since.
---@param batch jobrun.Batch
---@param answer jobrun.SbatchAnswer
---@return boolean
local function has_no_job(batch, answer)
  if answer.status == sbatch_command.NOT_FOUND and answer.printed == "" then
    return true
  end
  -- It may remember an earlier job with this script.
  if slurm_queue.has_now(batch, not batch.runs[1].earlier) ~= false then
    return false
  end
  for _, run in ipairs(batch.runs) do
    if (user_error.catch(status_file.read, run.dir) or {}).state ~= "submitted" then
      return false
    end
  end
  return true
end

---@param batches jobrun.Batch[]
---@param folder string
---@param made jobrun.Submitted
---@return string[] ids
---@return integer status With sbatch's --wait, that of a job that failed.
local function queue_all(batches, folder, made)
  local ids, status = {}, 0
  local is_throttled = math.type((keypath.get(batches[1].runs[1].tree, "launch.parallel") or {}).value)
  for index, batch in ipairs(batches) do
    local answer = sbatch_command.run(batch.script, is_throttled and ids[#ids])
    if not answer.id then
      io.stderr:write(answer.printed)
    end
    if answer.id or answer.status == 0 then
      ids[#ids + 1], status = answer.id, math.max(status, answer.status)
    elseif index > 1 then
      local message = "sbatch took only the runs before run %d; queue the rest later with `jobrun submit %s`"
      user_error.raise(message, batch.runs[1].number, text.shell_word(folder))
    elseif has_no_job(batch, answer) then
      withdraw(made)
      user_error.raise "sbatch did not take the job; `jobrun submit --dry-run` shows the script"
    else
      local message = "sbatch failed with status %d, but Slurm may have the job, so %s stays; look with squeue"
      user_error.raise(message, answer.status, folder)
    end
  end
  return ids, status
end

---@param runs jobrun.Run[] Frozen.
---@param request jobrun.Request
---@return string report Or with --dry-run, the scripts.
---@return integer status
function submission.make(runs, request)
  local folder = #runs[1].combination > 0 and fs.split(runs[1].dir) or runs[1].dir
  local batches, made = batches_of(runs, folder, request.sweep ~= nil), { runs = {}, files = {} }
  if request["dry-run"] then
    local scripts = {}
    for index, batch in ipairs(batches) do
      scripts[index] = batch.text
    end
    return table.concat(scripts, "\n"), 0
  end
  local _, problem = user_error.catch(store, runs, request, batches, made)
  if problem then
    withdraw(made)
    user_error.raise("%s", problem)
  end
  local ids, status = queue_all(batches, folder, made)
  if status ~= 0 then
    local line = "jobrun: sbatch ended with status %d; see `jobrun status %s`\n"
    io.stderr:write(line:format(status, text.shell_word(folder)))
  end
  local job = ids[1] and (ids[2] and "Slurm jobs " or "Slurm job ") .. text.series(ids)
  job = job or "a Slurm job whose id sbatch didn't print"
  return ("submitted %s as %s, in %s\n"):format(text.count(#runs, "run"), job, folder), status
end

return submission
