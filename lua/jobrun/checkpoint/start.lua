-- Decides what a training starts from, and loads it.
local call_options = require "jobrun.base.call_options"
local checkpoint = require "jobrun.checkpoint"
local fs = require "jobrun.base.fs"
local tensor = require "jobrun.tensor"
local text = require "jobrun.base.text"

local WEIGHTS_KEYS = { "model", "state_dict", "model_state_dict", "module", "net" }
local OPTIMIZER_KEYS = { "optimizer", "optimizer_state_dict", "optimizer_state" }

---@class jobrun.StartOptions
---@field model jobrun.Layer
---@field optimizer? jobrun.AdamW
---@field series? jobrun.Series
---@field checkpoint? string A file, a step's folder, or another run's directory.
---@field finetune? boolean
---@field skip_mismatched? boolean For finetune.

local OPTIONS = {
  model = "table",
  optimizer = "table",
  series = "table",
  checkpoint = "string",
  finetune = "boolean",
  skip_mismatched = "boolean",
}
local ONLY_WEIGHTS = "set finetune=true to load the weights only"

---@param value any
---@return boolean
local function holds_tensors(value)
  for _, item in pairs(type(value) == "table" and value or {}) do
    if tensor.is_tensor(item) then
      return true
    end
  end
  return false
end

---@param state table
---@return table
local function weights_in(state)
  for _, key in ipairs(WEIGHTS_KEYS) do
    if holds_tensors(state[key]) then
      return state[key]
    end
  end
  if holds_tensors(state) then
    return state
  end
  local keys = {}
  for key in pairs(state) do
    keys[#keys + 1] = text.excerpt(tostring(key))
  end
  table.sort(keys)
  local found = state.__class__ and ("a whole %s; save its state_dict()"):format(state.__class__) or text.series(keys)
  error("it has no weights by name; it holds " .. found, 0)
end

---@param ctx jobrun.Context
---@param path string
---@return jobrun.Saved
local function read_given(ctx, path)
  if fs.kind(path) == "folder" then
    local saved, problem = require("jobrun.checkpoint.series").read(ctx, path)
    return saved
      or error(("cannot start from %s: %s; a run's directory gives its last whole step"):format(path, problem), 0)
  end
  local state = checkpoint.read(path)
  if type(state) ~= "table" then
    error(
      ("%s holds %s, and no weights by name"):format(path, tensor.is_tensor(state) and "one tensor" or type(state)),
      0
    )
  end
  local saved, parent, name = { step = state.step, path = path, state = state }, fs.split(path)
  local own = fs.join(parent, ("rank%d.safetensors"):format(ctx.rank))
  -- If it can't be looked at, reading it names the cause.
  if name == "state.safetensors" and fs.look(own) ~= false then
    saved.own = checkpoint.read(own)
  end
  return saved
end

---@param optimizer jobrun.AdamW
---@param state table
local function load_optimizer(optimizer, state)
  for _, key in ipairs(OPTIMIZER_KEYS) do
    if type(state[key]) == "table" then
      local ok, problem = pcall(optimizer.load_state_dict, optimizer, state[key])
      return ok or error(("%s; %s"):format(problem, ONLY_WEIGHTS), 0)
    end
  end
  error("it has no optimizer's state; " .. ONLY_WEIGHTS, 0)
end

---@param ctx jobrun.Context
---@param saved jobrun.Saved
---@param options jobrun.StartOptions
---@param is_finetune? boolean
---@return string[] skipped
local function load(ctx, saved, options, is_finetune)
  local may_skip, optimizer = is_finetune and options.skip_mismatched, options.optimizer
  local skipped = options.model:load_state_dict(weights_in(saved.state), { strict = not may_skip })
  if is_finetune then
    return skipped
  elseif optimizer then
    load_optimizer(optimizer, saved.state)
  end
  saved.step = math.type(saved.step) == "integer" and saved.step or optimizer and optimizer:steps_taken() or 0
  -- Without a saved state, as with another number of ranks, the first steps' draws must not come again.
  math.randomseed(ctx.rank_seed, saved.step)
  checkpoint.random_state(saved.own and saved.own.random)
  return skipped
end

---@param ctx jobrun.Context
---@param options jobrun.StartOptions
---@return jobrun.Saved?
return function(ctx, options)
  if not call_options.checked(options, OPTIONS, 2).model then
    error("checkpoint.start takes ctx, and at least { model = ... }", 2)
  end
  local own = options.series and options.series:latest()
  local is_finetune = not own and options.finetune
  local saved = own or options.checkpoint and read_given(ctx, options.checkpoint)
  if not saved then
    return is_finetune and error("finetune needs a `checkpoint` to start from", 0) or nil
  end
  local ok, result = pcall(load, ctx, saved, options, is_finetune)
  if not ok then
    error(("cannot start from %s: %s"):format(saved.path, result), 0)
  end
  print(
    is_finetune and "finetuning from " .. saved.path or ("resuming at step %d from %s"):format(saved.step, saved.path)
  )
  for _, line in ipairs(result) do
    print("skipped: " .. line)
  end
  saved.is_given = not own
  return not is_finetune and saved or nil
end
