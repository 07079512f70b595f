-- Finds NVIDIA's libraries. pip and conda put them off the loader's path, and not every one serves every GPU.
local cuda = require "jobrun.internal.c.cuda"
local fs = require "jobrun.internal.base.fs"
local glob = require "jobrun.internal.base.glob"
local lazy = require "jobrun.internal.base.lazy"

local capture = lazy "jobrun.internal.platform.capture"
local gpu_kernels = lazy "jobrun.internal.platform.gpu_kernels"

local libraries = {}

-- stylua: ignore
local KINDS = {
  driver = { title = "the NVIDIA driver", file = "libcuda.so.1", advice = "install it, or use --device cpu" },
  nvml = { title = "NVML", file = "libnvidia-ml.so.1", advice = "it comes with NVIDIA's driver" },
  nccl = { title = "NCCL 2.18 or later", variable = "JOBRUN_NCCL", packages = { "nccl" }, conda = "nccl", wheel = "nvidia-nccl" },
  cublas = { title = "cuBLAS", variable = "JOBRUN_CUBLAS", packages = { "cu13", "cublas" }, conda = "libcublas", wheel = "nvidia-cublas" },
  nvrtc = { title = "NVRTC", variable = "JOBRUN_NVRTC", packages = { "cu13", "cuda_nvrtc" }, conda = "cuda-nvrtc", wheel = "nvidia-cuda-nvrtc" },
}
local OLDEST_FOR_CUDA_13 = 75
local ASK_FOR_WHEELS = "import nvidia; print(*nvidia.__path__, sep='\\n')"

---@type jobrun.Gpu?
local gpu
local python = "python3"
---@type table<string, jobrun.GpuLibrary>
local loaded = {}

---@param name string
---@return string?
local function variable(name)
  return os.getenv(name) ~= "" and os.getenv(name) or nil
end

---@return integer major Of the newest CUDA that both the driver and the GPU run.
local function newest_cuda()
  assert(gpu)
  local major = gpu.driver_version // 1000
  return gpu.architecture < OLDEST_FOR_CUDA_13 and math.min(major, 12) or major
end

---@return string?
local function prefix_of_python()
  for folder in (os.getenv("PATH") or ""):gmatch("[^:]+") do
    if fs.kind(folder .. "/python3") then
      return (fs.split(folder))
    end
  end
end

---@param paths string[]
---@param patterns string[]
local function add_matches(paths, patterns)
  for _, pattern in ipairs(patterns) do
    local found = glob.all(pattern)
    table.move(found, 1, #found, #paths + 1, paths)
  end
end

---@param paths string[]
---@param folder string A pattern for the package `nvidia`.
---@param kind table
---@param file string
local function add_from_wheels(paths, folder, kind, file)
  for _, package in ipairs(kind.packages) do
    add_matches(paths, { ("%s/%s/lib/%s"):format(folder, package, file) })
  end
end

---@param paths string[]
---@param prefix? string
---@param kind table
---@param file string
local function add_from_prefix(paths, prefix, kind, file)
  if prefix then
    add_matches(paths, { prefix .. "/lib/" .. file, prefix .. "/lib64/" .. file })
    add_from_wheels(paths, prefix .. "/lib/python3*/*-packages/nvidia", kind, file)
  end
end

---@param name string
---@return string[] files The newest first.
local function files_of(name)
  if name == "nccl" then
    return { "libnccl.so.2" }
  end
  local files = {}
  for major = newest_cuda(), math.min(12, newest_cuda()), -1 do
    table.insert(files, ("lib%s.so.%s"):format(name, name == "nvrtc" and major == 11 and "11.2" or major))
  end
  return files
end

---@param name string
---@return string[]
local function usual_places(name)
  local kind, paths = KINDS[name], {}
  if kind.file or variable(kind.variable) then
    return { kind.file or variable(kind.variable) }
  end
  for _, file in ipairs(files_of(name)) do
    add_from_prefix(paths, variable("VIRTUAL_ENV"), kind, file)
    add_from_prefix(paths, variable("CONDA_PREFIX"), kind, file)
    table.insert(paths, file)
    add_from_prefix(paths, prefix_of_python(), kind, file)
    add_from_prefix(paths, fs.expand_home("~/.local"), kind, file)
    add_from_prefix(paths, variable("CUDA_HOME") or "/usr/local/cuda", kind, file)
  end
  return paths
end

---A wrapper or a shim hides where a Python's packages are.
---@param name string
---@return string[]
local function places_of_python(name)
  local kind, paths = KINDS[name], {}
  if kind.file or variable(kind.variable) then
    return paths
  end
  local printed, code = capture({ python, "-c", ASK_FOR_WHEELS }, 65536)
  for _, file in ipairs(code == 0 and files_of(name) or {}) do
    for folder in assert(printed):gmatch("[^\n]+") do
      add_from_wheels(paths, folder, kind, file)
    end
  end
  return paths
end

---@param name string
---@return string
local function advice_for(name)
  local kind = KINDS[name]
  if kind.advice then
    return kind.advice
  end
  local major = newest_cuda()
  local wheel = (major < 13 or name == "nccl") and ("%s-cu%d"):format(kind.wheel, major) or kind.wheel
  return ("install it (conda: %s cuda-version=%d; pip: %s), or give its path in %s"):format(
    kind.conda,
    major,
    wheel,
    kind.variable
  )
end

---A GPU that is newer than the library gets PTX, which the driver compiles.
---@param library jobrun.GpuLibrary NVRTC.
---@return string? target
local function target_for(library)
  local own, best = assert(gpu).architecture, 0
  for _, known in ipairs(library.architectures) do
    best = known <= own and math.max(best, known) or best
  end
  return best == own and "sm_" .. own or best > 0 and "compute_" .. best or nil
end

---@param name string
---@return jobrun.GpuLibrary? library
---@return string? problem
local function search(name)
  local tried, is_tried, second_best = {}, {}, nil
  for _, places in ipairs { usual_places, places_of_python } do
    for _, path in ipairs(places(name)) do
      local library, problem = cuda.open(name, path)
      local target = library and library.architectures and target_for(library)
      if library and (not library.architectures or target and target:find("^sm_")) then
        return library
      end
      second_best = second_best or target and path
      problem = problem or ("%s: it can't compile for sm_%d"):format(path, assert(gpu).architecture)
      tried[#tried + 1], is_tried[problem] = not is_tried[problem] and "\n  " .. problem or nil, true
    end
  end
  if second_best then
    return cuda.open(name, second_best)
  end
  return nil, ("cannot load %s; %s. Tried:%s"):format(KINDS[name].title, advice_for(name), table.concat(tried))
end

---@param name "driver"|"nvml"|"nccl"|"cublas"|"nvrtc" The last three come after `prepare`.
---@return jobrun.GpuLibrary? library
---@return string? problem
function libraries.load(name)
  local problem
  if not loaded[name] then
    loaded[name], problem = search(name)
  end
  return loaded[name], problem
end

---@return string target What the NVRTC that is loaded compiles for.
function libraries.target()
  return assert(target_for(loaded.nvrtc))
end

cuda.provide(function(what)
  local library, problem = libraries.load(what == "kernels" and "nvrtc" or what)
  if library and what == "kernels" then
    return gpu_kernels(libraries.target(), library.version)
  end
  return library and library.path, problem
end)

---This initialises CUDA.
libraries.devices = cuda.devices

---@param own jobrun.Gpu The one that the libraries are for.
---@param interpreter? string
function libraries.prepare(own, interpreter)
  gpu, python = own, interpreter or variable("PYTHON_EXEC") or python
end

return libraries
