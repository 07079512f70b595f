-- Decides what a training starts from, and loads it.
local checkpoint = require "jobrun.checkpoint"
local fs = require "jobrun.base.fs"
local tensor = require "jobrun.tensor"

local WEIGHTS_KEYS = { "model", "state_dict", "model_state_dict", "module", "net" }
local OPTIMIZER_KEYS = { "optimizer", "optimizer_state_dict", "optimizer_state" }

---@class jobrun.StartOptions
---@field model jobrun.Layer
---@field optimizer jobrun.AdamW
---@field series jobrun.Series
---@field checkpoint? string A file, or a step's folder.
---@field finetune? boolean
---@field skip_mismatched? boolean For finetune.

---@param state table
---@param keys string[]
---@return table?
local function part_of(state, keys)
  for _, key in ipairs(keys) do
    if type(state[key]) == "table" then
      return state[key]
    end
  end
end

---@param ctx jobrun.Context
---@param path string
---@return jobrun.Saved
local function read_given(ctx, path)
  local is_folder = fs.kind(path) == "folder"
  local state = checkpoint.read(is_folder and path .. "/state.safetensors" or path)
  local own = ("%s/rank%d.safetensors"):format(is_folder and path or fs.split(path), ctx.rank)
  local has_own = (is_folder or path:find("/state%.safetensors$")) and fs.kind(own)
  if type(state) ~= "table" then
    error(
      ("%s holds %s, and no weights by name"):format(path, tensor.is_tensor(state) and "one tensor" or type(state)),
      0
    )
  end
  return {
    step = math.type(state.step) == "integer" and state.step or 0,
    path = path,
    state = state,
    own = has_own and checkpoint.read(own) or nil,
  }
end

---@param saved jobrun.Saved
---@param options jobrun.StartOptions
---@param is_finetune? boolean
---@return string[] skipped
local function load(saved, options, is_finetune)
  local may_skip = is_finetune and options.skip_mismatched
  local skipped =
    options.model:load_state_dict(part_of(saved.state, WEIGHTS_KEYS) or saved.state, { strict = not may_skip })
  if not is_finetune then
    options.optimizer:load_state_dict(
      part_of(saved.state, OPTIMIZER_KEYS)
        or error("it has no optimizer's state; set finetune=true to load the weights only", 0)
    )
    saved.step = saved.step > 0 and saved.step or options.optimizer:steps_taken()
    checkpoint.random_state(saved.own and saved.own.random)
  end
  return skipped
end

---@param ctx jobrun.Context
---@param options jobrun.StartOptions
---@return jobrun.Saved?
return function(ctx, options)
  local saved = options.series:latest()
  local is_finetune = not saved and options.finetune
  saved = saved or options.checkpoint and read_given(ctx, options.checkpoint)
  if not saved then
    return is_finetune and error("finetune needs a `checkpoint` to start from", 0) or nil
  end
  local ok, result = pcall(load, saved, options, is_finetune)
  if not ok then
    error(("cannot start from %s: %s"):format(saved.path, result), 0)
  end
  print(
    is_finetune and "finetuning from " .. saved.path or ("resuming at step %d from %s"):format(saved.step, saved.path)
  )
  for _, line in ipairs(result) do
    print("skipped: " .. line)
  end
  return not is_finetune and saved or nil
end
