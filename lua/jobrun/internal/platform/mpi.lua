-- Finds the module that lets MPI carry a job's CPU tensors.
local fs = require "jobrun.internal.base.fs"
local lazy = require "jobrun.internal.base.lazy"
local system = require "jobrun.internal.c.system"

local shared_library = lazy "jobrun.internal.platform.shared_library"

local mpi = {}

---@param kind "openmpi"|"mpich"
---@return string? path
---@return string? problem
function mpi.module(kind)
  if (os.getenv("JOBRUN_MPI") or "") ~= "" then
    return os.getenv("JOBRUN_MPI")
  end
  local folder, name = fs.split(system.read_link("/proc/self/exe") or "."), ("jobrun-mpi-%s.so"):format(kind)
  for _, path in ipairs { folder .. "/" .. name, folder .. "/../lib/jobrun/" .. name } do
    if fs.kind(path) then
      return path
    end
  end
  return nil,
    ("there is no %s in %s or its ../lib/jobrun; build jobrun where mpicc is, or set JOBRUN_MPI"):format(name, folder)
end

---MPI can be started once for each task, by the launcher that made the task.
---@param run jobrun.Run
---@param is_sweep boolean
---@return string? path
---@return string? problem
function mpi.module_for(run, is_sweep)
  local attachment = run.identity.attachment
  if not (attachment and attachment.mpi) then
    return nil, "MPI needs its launcher: start jobrun with mpirun, or srun --mpi=pmix or pmi2"
  elseif run.may_restart or is_sweep then
    return nil, "MPI can start only once, so it allows no restart and no sweep; use builtin"
  end
  local path, problem = mpi.module(attachment.mpi)
  local is_one_node = attachment.local_size == attachment.size or attachment.nodes == 1
  if path and run.launch.backend == "auto" and not is_one_node and not shared_library.loads(path) then
    return nil, path .. " can't be loaded"
  end
  return path, problem
end

return mpi
