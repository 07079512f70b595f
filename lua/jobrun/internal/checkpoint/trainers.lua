-- Reads the folders of Hugging Face, Accelerate, DeepSpeed and torch.distributed.checkpoint, each as one table like
-- that of a single file.
local fs = require "jobrun.internal.base.fs"
local lazy = require "jobrun.internal.base.lazy"
local text = require "jobrun.internal.base.text"
local user_error = require "jobrun.internal.base.user_error"

local distributed = lazy "jobrun.internal.checkpoint.distributed"

local trainers = {}

local WEIGHTS = {
  "model.safetensors",
  "model.safetensors.index.json",
  "pytorch_model.bin",
  "pytorch_model.bin.index.json",
  "pytorch_model_fsdp.bin",
  "pytorch_model_fsdp_0",
}
local OPTIMIZERS = { "optimizer.pt", "optimizer.bin", "optimizer_0" }
local SECOND_MODEL =
  { "model_1.safetensors", "pytorch_model_1.bin", "pytorch_model_fsdp_1.bin", "pytorch_model_fsdp_1" }
local SECOND_OPTIMIZER = { "optimizer_1.bin", "optimizer_1" }
local ADAPTERS = { "adapter_model.safetensors", "adapter_model.bin" }
local DEEPSPEED = "mp_rank_00_model_states.pt"
local DISTRIBUTED_DATA = "^__(%d+)_%d+%.distcp$"
local JOBRUN_STEP = "^step%-(%d+)$"

---@param folder jobrun.CheckpointFolder
---@param name string Of the index.
---@return table weights
function trainers.read_index(folder, name)
  local files = folder:json(name).weight_map
  if type(files) ~= "table" then
    user_error.raise("%s has no weight_map, so it is no index of shards", name)
  end
  local shards, weights = {}, {}
  for key, file in pairs(files) do
    shards[file] = shards[file] or folder:state(file)
    weights[key] = shards[file][key]
    if not weights[key] then
      user_error.raise("%s lacks %s, which the index says is there", text.excerpt(file), text.quote(tostring(key)))
    end
  end
  return weights
end

---@param folder jobrun.CheckpointFolder
---@return table
local function read_distributed(folder)
  local state = distributed(folder)
  if not folder.has["meta.pt"] then
    return state
  end
  -- Lightning keeps the step, and all else that isn't sharded, beside it.
  for key, value in pairs(folder:state "meta.pt" or {}) do
    if state[key] == nil then
      state[key] = value
    end
  end
  return state
end

---@param folder jobrun.CheckpointFolder
---@param name string
---@param key string Under which Accelerate stores it, if it is sharded by FSDP.
---@return table?
local function read_part(folder, name, key)
  if name:find("%.index%.json$") then
    return trainers.read_index(folder, name)
  elseif name:find("_0$") then
    return read_distributed(folder:child(name))[key]
  end
  return folder:state(name)
end

---@param folder jobrun.CheckpointFolder
---@param weights string The name of their file.
---@param wants_optimizer boolean
---@return table
local function read_hugging_face(folder, weights, wants_optimizer)
  local second = folder:first_of(SECOND_MODEL)
  if not second and wants_optimizer then
    second = folder:first_of(SECOND_OPTIMIZER)
  end
  if second then
    user_error.raise("it has both %s and %s; name one model's file, with finetune=true", weights, second)
  end
  local state, optimizer = { model = read_part(folder, weights, "model") }, folder:first_of(OPTIMIZERS)
  if wants_optimizer and optimizer then
    state.optimizer = read_part(folder, optimizer, "optimizer")
  end
  if folder.has["trainer_state.json"] then
    -- A finetune needs no step, so the problem waits until one is asked for.
    local progress, problem = user_error.catch(folder.json, folder, "trainer_state.json")
    state.step, state.unreadable_step = progress and progress.global_step, problem
  end
  return state
end

---@param folder jobrun.CheckpointFolder
---@param wants_optimizer boolean
---@return table? state Nil if the folder is no checkpoint itself.
local function read_one(folder, wants_optimizer)
  local weights = folder:first_of(WEIGHTS)
  if weights then
    return read_hugging_face(folder, weights, wants_optimizer)
  elseif folder.has[".metadata"] then
    return read_distributed(folder)
  elseif folder.has["mp_rank_01_model_states.pt"] then
    user_error.raise "DeepSpeed has split its model among ranks; save it whole, without model parallelism"
  elseif folder.has[DEEPSPEED] then
    return folder:state(DEEPSPEED)
  elseif folder:highest "^zero_pp_rank_(%d+)_mp_rank_00_model_states%.pt$" then
    user_error.raise "its weights are in the partitions of ZeRO stage 3; join them with DeepSpeed's zero_to_fp32.py"
  elseif folder:first_of(ADAPTERS) then
    user_error.raise "it holds only a PEFT adapter; save the whole model, after merge_and_unload()"
  elseif folder:highest "^__(%d+)%.metadata$" then
    user_error.raise "torch.distributed.checkpoint saved it rank by rank; save it with use_collectives=True"
  elseif folder:highest(DISTRIBUTED_DATA) then
    user_error.raise "it is a folder of torch.distributed.checkpoint without .metadata; the save didn't end, or a copy left out that hidden file"
  end
end

---@param folder jobrun.CheckpointFolder
---@return string? name Of the last checkpoint in a trainer's output folder.
local function last_in(folder)
  -- DeepSpeed's
  if fs.exists(folder:inside "latest") == "file" then
    return text.trim(folder:bytes("latest"):tobytes())
  end
  return folder:highest "^checkpoint[-_](%d+)$" or folder:highest(JOBRUN_STEP)
end

---@param folder jobrun.CheckpointFolder
---@return boolean
local function has_own_steps(folder)
  local last = folder:highest(JOBRUN_STEP)
  if not last then
    return false
  end
  -- torchtitan and others name their folders as jobrun does.
  local step = folder:child(last)
  if step:first_of { "complete.json", "state.safetensors" } then
    return true
  end
  return not (step.has[".metadata"] or step:highest(DISTRIBUTED_DATA) or step:first_of(WEIGHTS))
end

---@param folder jobrun.CheckpointFolder
---@return boolean is_own A step of jobrun's, a run's checkpoints, or a run's directory.
function trainers.is_jobruns(folder)
  local checkpoints = folder:child "checkpoints"
  if
    folder:first_of { "complete.json", "state.safetensors" }
    or has_own_steps(folder)
    or has_own_steps(checkpoints)
  then
    return true
  elseif not folder.has["status.json"] then
    return false
  end
  -- A trainer under `jobrun exec` may write into the run's directory.
  return not (folder:first_of(WEIGHTS) or last_in(folder) or last_in(checkpoints))
end

---@param folder jobrun.CheckpointFolder A checkpoint, or a trainer's output folder for its last.
---@param wants_optimizer boolean
---@return table state
---@return string path Of the folder that was read.
function trainers.read(folder, wants_optimizer)
  -- The final model in an output folder comes without its optimizer.
  local is_enough = folder:first_of(WEIGHTS) and (folder:first_of(OPTIMIZERS) or not wants_optimizer)
  if not is_enough then
    for _, parent in ipairs { folder, folder:child "checkpoints" } do
      local last = last_in(parent)
      if last then
        folder = parent:child(last)
        break
      end
    end
  end
  local state = read_one(folder, wants_optimizer)
  if not state then
    local found = #folder.names > 0 and text.excerpt(text.series(folder.names), 400) or "nothing"
    user_error.raise(
      "%s is no checkpoint's folder that jobrun knows; it holds %s; name the checkpoint itself",
      folder.path,
      found
    )
  end
  ---@cast state -nil
  return state, folder.path
end

return trainers
