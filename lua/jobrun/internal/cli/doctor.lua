-- jobrun doctor: what jobrun finds on this machine, and how to fix each problem.
local cuda = require "jobrun.internal.c.cuda"
local fs = require "jobrun.internal.base.fs"
local gpu_count = require "jobrun.internal.platform.gpu_count"
local gpu_health = require "jobrun.internal.platform.gpu_health"
local identity = require "jobrun.internal.plan.identity"
local lazy = require "jobrun.internal.base.lazy"
local libraries = require "jobrun.internal.platform.gpu_libraries"
local mpi_modules = require "jobrun.internal.platform.mpi"
local net = require "jobrun.internal.c.net"
local other_accelerators = require "jobrun.internal.platform.other_accelerators"
local output = require "jobrun.internal.cli.output"
local process = require "jobrun.internal.c.process"
local ssh_node = require "jobrun.internal.platform.ssh_node"
local system = require "jobrun.internal.c.system"
local tensor = require "jobrun.tensor"
local text = require "jobrun.internal.base.text"
local user_error = require "jobrun.internal.base.user_error"

local doctor_hosts = lazy "jobrun.internal.cli.doctor_hosts"

local PATIENCE_SECONDS, SECONDS_FOR_NVML = 120, 20
local DESCRIPTORS_PER_RANK, SPARE_DESCRIPTORS = 3, 32

---Each says what it found, and perhaps what is wrong with that.
---@alias jobrun.Examination fun(): string, string?

---Libraries are loaded in a child, where one that crashes can't take the report with it.
---@param work fun(): string
---@param absent string
---@return string finding
---@return string? problem
local function in_child(work, absent)
  local is_sound, result = process.in_child(work, PATIENCE_SECONDS)
  if is_sound then
    return result or absent
  end
  return absent, result
end

---@type jobrun.Examination
local function cores()
  return text.count(system.cores(), "core") .. " usable"
end

---@type jobrun.Examination
local function memory()
  local info = fs.read("/proc/meminfo") or ""
  return ("%.1f of %.1f GiB available"):format(
    (info:match("MemAvailable:%s*(%d+)") or 0) / 2 ^ 20,
    (info:match("MemTotal:%s*(%d+)") or 0) / 2 ^ 20
  )
end

---@type jobrun.Examination
local function limits()
  local all = fs.read("/proc/self/limits") or ""
  local files, processes, space =
    all:match("open files%s+%S+%s+(%S+)"), all:match("processes%s+(%S+)"), all:match("address space%s+(%S+)")
  local is_short = (tonumber(files) or math.huge) < DESCRIPTORS_PER_RANK * system.cores() + SPARE_DESCRIPTORS
  local finding = ("open files %s, processes %s, address space %s"):format(files, processes, space)
  if is_short then
    return finding, "too few open files for a rank on each core; raise `ulimit -n`"
  end
  return finding
end

---@type jobrun.Examination
local function gpus()
  if not gpu_count.is_worthwhile() then
    local others = other_accelerators()
    return others and ("none of NVIDIA's; for those of %s, use `exec` with a number of ranks"):format(others)
      or "none; jobs run on the CPU"
  end
  return in_child(function()
    local found, problem = libraries.devices()
    if not found then
      error(problem, 0)
    end
    local first = found[1]
    if not first then
      return "none visible; jobs run on the CPU"
    end
    return ("%d x %s (sm_%d); the driver runs CUDA %d.%d"):format(
      #found,
      first.name,
      first.architecture,
      first.driver_version // 1000,
      first.driver_version % 1000 // 10
    )
  end, "the driver fails")
end

---@param name string
---@return jobrun.Examination
local function gpu_library(name)
  return function()
    if not gpu_count.is_worthwhile() or gpu_count.visible() == 0 then
      return "not needed without a GPU"
    end
    return in_child(function()
      libraries.prepare(assert(libraries.devices())[1])
      local library, problem = libraries.load(name)
      if not library then
        error(problem, 0)
      end
      local finding = library.path .. (library.version and ", version " .. library.version or "")
      if name == "nvrtc" then
        local image, detail = cuda.compile(libraries.target())
        finding = finding .. "; it compiles the kernels for " .. (image and libraries.target() or error(detail, 0))
      end
      return finding
    end, "unusable")
  end
end

local WELL = "no other process holds them, and none has faults"
local PARTLY_TOLD = "no fault shows, but NVML doesn't tell this user all about them"

---@return string faults Of the GPUs that a job here would get, a line each; or one of those two.
local function gpu_faults()
  local all, problem = gpu_health.read()
  if not all then
    error(problem, 0)
  end
  local is_jobs, lines, is_all_told = {}, {}, true
  for _, name in ipairs(gpu_count.names()) do
    local index = gpu_health.find(all, name)
    is_jobs[index or 0], is_all_told = true, is_all_told and index ~= nil and not all[index].is_forbidden
  end
  for index, health in ipairs(all) do
    -- CUDA doesn't show one that is lost.
    for _, fault in ipairs((is_jobs[index] or health.is_lost) and gpu_health.faults(health) or {}) do
      table.insert(lines, ("GPU %d %s"):format(index - 1, fault))
    end
  end
  return lines[1] and table.concat(lines, "\n") or is_all_told and WELL or PARTLY_TOLD
end

---@type jobrun.Examination
local function health()
  if not gpu_count.is_worthwhile() then
    return "no GPU to ask"
  end
  gpu_count.visible()
  local is_known, faults = process.in_child(gpu_faults, SECONDS_FOR_NVML)
  if is_known and (faults == WELL or faults == PARTLY_TOLD) then
    return faults
  end
  return is_known and "not well" or "unknown", faults
end

---@type jobrun.Examination
local function blas()
  return in_child(function()
    local _, problem = pcall(tensor.matmul, tensor.ones { 1, 1 }, tensor.ones { 1, 1 })
    if type(problem) == "string" then
      error(problem:gsub("^.-(cannot load)", "%1"), 0)
    end
    return os.getenv("JOBRUN_BLAS") or "OpenBLAS"
  end, "missing")
end

---@type jobrun.Examination
local function mpi()
  local found = {}
  for _, kind in ipairs { "openmpi", "mpich" } do
    found[#found + 1] = mpi_modules.module(kind)
  end
  return #found > 0 and text.series(found) or "no module; CPU tensors cross nodes over TCP"
end

---@type jobrun.Examination
local function interfaces()
  local found = {}
  for _, interface in ipairs(net.interfaces()) do
    if not interface.address:find("%%") then
      found[#found + 1] = interface.name .. " " .. interface.address
    end
  end
  if #found == 0 then
    return text.series(found), "no interface is up; run `ip link set lo up`"
  end
  return text.series(found)
end

---@type jobrun.Examination
local function launcher()
  local found, problem = user_error.catch(identity.attachment)
  if not found then
    return problem and "its variables are at fault" or "none; jobrun starts the ranks", problem
  end
  if found.is_node then
    return ("%s: one node (%s)"):format(found.name, found.variables)
  end
  return ("%s: rank %d of %d%s"):format(
    found.name,
    found.rank,
    found.size,
    found.hosts and ", on " .. text.series(found.hosts) or ""
  )
end

---@type jobrun.Examination
local function collective()
  local ranks = 2
  if gpu_count.is_worthwhile() and gpu_count.visible() > 0 then
    ranks = gpu_count.visible()
  end
  -- A copy that came through ssh has no other name.
  local program = ("/proc/%d/exe"):format(system.pid())
  local pipe = assert(
    io.popen(
      ("%s bench --attach never -q -n %d 'collectives=[allreduce]' min_bytes=65536 max_bytes=65536 2>&1"):format(
        program,
        ranks
      )
    )
  )
  local said = pipe:read("a")
  if not pipe:close() then
    return "failed", text.trim(said)
  end
  return ("an allreduce of 64 KiB on %s is right, and takes %s us"):format(
    text.count(ranks, "rank"),
    said:match("(%S+)%s+%S+%s+%S+%s+0%s*$")
  )
end

local EXAMINATIONS = {
  { "cores", cores },
  { "memory", memory },
  { "limits", limits },
  { "GPUs", gpus },
  { "NCCL", gpu_library "nccl" },
  { "cuBLAS", gpu_library "cublas" },
  { "NVRTC", gpu_library "nvrtc" },
  { "GPU health", health },
  { "BLAS", blas },
  { "MPI", mpi },
  { "interfaces", interfaces },
  { "launcher", launcher },
  { "collective", collective },
}

---@param words string[]
---@return integer status
return function(words)
  if words[1] and not ssh_node.place then
    return doctor_hosts.examine(words)
  end
  local lines, problems = { ("jobrun %s on %s"):format(system.version, system.host()) }, 0
  local examinations = table.move(EXAMINATIONS, 1, #EXAMINATIONS, 1, {})
  table.insert(examinations, ssh_node.place and { "links", doctor_hosts.links })
  for _, examination in ipairs(examinations) do
    local finding, problem = examination[2]()
    local line = ("%-12s%s"):format(examination[1], finding)
    if problem then
      line = line .. ("\nPROBLEM: " .. problem):gsub("\n", "\n" .. (" "):rep(12))
      problems = problems + 1
    end
    lines[#lines + 1] = line
  end
  if ssh_node.place then
    return output(table.concat(lines, "\n") .. "\n")
  end
  lines[#lines + 1] = problems == 0 and "no problems\n" or text.count(problems, "problem") .. "\n"
  return math.max(output(table.concat(lines, "\n")), problems > 0 and 1 or 0)
end
