-- The variables that travel to the hosts. docs/ssh.md has the same list.
local secret = require "jobrun.internal.wire.secret"
local system = require "jobrun.internal.c.system"

local variables = {}

local NAMES = "PATH LD_LIBRARY_PATH LD_PRELOAD VIRTUAL_ENV LANG TZ NO_COLOR SLURM_JOB_ID SLURM_RESTART_COUNT"
local PREFIXES = "JOBRUN_ LUA_ PYTHON CONDA_ TORCH PYTORCH PET_ TRITON_ CUDA CUBLAS_ CUDNN_ NCCL_ GLOO_ UCX_ FI_ OMP_ MKL_ "
  .. "OPENBLAS_ HF_ TRANSFORMERS_ WANDB_ LC_"
local MENTIONS = { "[{.]env:%s*([%w_]+)", "getenv[%s(]*['\"]([%w_]+)" }

---@param content string
---@param names table<string, true>
local function add_mentioned(content, names)
  for _, pattern in ipairs(MENTIONS) do
    for name in content:gmatch(pattern) do
      names[name] = true
    end
  end
end

---@param node jobrun.Node
---@param names table<string, true>
---@param seen table<table, true>
local function add_from_files(node, names, seen)
  if seen[node] then
    return
  elseif not seen[node.source] then
    add_mentioned(node.source.content or "", names)
  end
  seen[node], seen[node.source] = true, true
  for _, child in pairs(node.fields or node.items or {}) do
    add_from_files(child, names, seen)
  end
end

---@param name string
---@return boolean
local function has_known_prefix(name)
  for prefix in PREFIXES:gmatch("%S+") do
    if name:sub(1, #prefix) == prefix then
      return true
    end
  end
  return false
end

---@param roots jobrun.Node[] The job's files.
---@param words string[] Its command line.
---@return {name: string, value: string}[] variables With a token.
function variables.for_job(roots, words)
  local names, own, passed = {}, system.environment(), {}
  for name in NAMES:gmatch("%S+") do
    names[name] = true
  end
  for _, root in ipairs(roots) do
    add_from_files(root, names, {})
  end
  add_mentioned(table.concat(words, " "), names)
  if (own.JOBRUN_TOKEN or "") == "" then
    own.JOBRUN_TOKEN = secret.draw()
  end
  for name, value in pairs(own) do
    if names[name] or has_known_prefix(name) then
      table.insert(passed, { name = name, value = value })
    end
  end
  return passed
end

return variables
