-- Where NVIDIA's libraries may be. pip and conda put them off the loader's path.
local cuda = require "jobrun.internal.c.cuda"
local fs = require "jobrun.internal.base.fs"
local glob = require "jobrun.internal.base.glob"

local libraries = {}

local KINDS = {
  nccl = { variable = "JOBRUN_NCCL", packages = { "nccl" } },
  cublas = { variable = "JOBRUN_CUBLAS", packages = { "cu13", "cublas" } },
  nvrtc = { variable = "JOBRUN_NVRTC", packages = { "cu13", "cuda_nvrtc" } },
}

---@param name string
---@return string?
local function variable(name)
  return os.getenv(name) ~= "" and os.getenv(name) or nil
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
---@param prefix? string
---@param kind table
---@param file string
local function add_from_prefix(paths, prefix, kind, file)
  if not prefix then
    return
  end
  local patterns = { "/lib/" .. file, "/lib64/" .. file }
  for _, package in ipairs(kind.packages) do
    patterns[#patterns + 1] = ("/lib/python3*/*-packages/nvidia/%s/lib/%s"):format(package, file)
  end
  for _, pattern in ipairs(patterns) do
    local found = glob.all(prefix .. pattern)
    table.move(found, 1, #found, #paths + 1, paths)
  end
end

---@param name "nccl"|"cublas"|"nvrtc"
---@param cuda_major integer The newest CUDA that the driver runs.
---@return string[]
function libraries.candidates(name, cuda_major)
  local kind, paths = KINDS[name], {}
  if variable(kind.variable) then
    return { variable(kind.variable) }
  end
  local newest, oldest = cuda_major, math.min(12, cuda_major)
  if name == "nccl" then
    newest, oldest = 2, 2
  end
  for version = newest, oldest, -1 do
    local file = ("lib%s.so.%d"):format(name, version)
    add_from_prefix(paths, variable("VIRTUAL_ENV"), kind, file)
    add_from_prefix(paths, variable("CONDA_PREFIX"), kind, file)
    paths[#paths + 1] = file
    add_from_prefix(paths, prefix_of_python(), kind, file)
    add_from_prefix(paths, fs.expand_home("~/.local"), kind, file)
    add_from_prefix(paths, variable("CUDA_HOME") or "/usr/local/cuda", kind, file)
  end
  return paths
end

---This initialises CUDA.
---@return jobrun.Gpu[]? gpus
---@return string? problem
function libraries.devices()
  cuda.search("driver", "libcuda.so.1\n")
  return cuda.devices()
end

---@param driver_version integer
function libraries.prepare(driver_version)
  for name in pairs(KINDS) do
    cuda.search(name, table.concat(libraries.candidates(name, driver_version // 1000), "\n") .. "\n")
  end
end

return libraries
