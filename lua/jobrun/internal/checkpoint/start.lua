-- Decides what a training starts from, and loads it.
local call_options = require "jobrun.internal.base.call_options"
local checkpoint = require "jobrun.internal.checkpoint.file"
local contents = require "jobrun.internal.checkpoint.contents"
local fs = require "jobrun.internal.base.fs"
local lazy = require "jobrun.internal.base.lazy"
local open_folder = require "jobrun.internal.checkpoint.folder"
local random_state = require "jobrun.internal.checkpoint.random_state"
local tensor = require "jobrun.tensor"
local text = require "jobrun.internal.base.text"
local trainers = require "jobrun.internal.checkpoint.trainers"
local user_error = require "jobrun.internal.base.user_error"
local warning = require "jobrun.internal.base.warning"

local checkpoint_series = lazy "jobrun.internal.checkpoint.series"

---@class jobrun.StartOptions
---@field model jobrun.Layer
---@field optimizer? jobrun.AdamW
---@field series? jobrun.Series
---@field checkpoint? string A file, an index of shards, or a folder of jobrun's or another trainer's.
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

---@generic T
---@param path string
---@param work fun(): T
---@return T
local function or_fail(path, work)
  local result, problem = user_error.catch(work)
  if problem then
    error(("cannot start from %s: %s"):format(path, problem), 0)
  end
  return result
end

---@param ctx jobrun.Context
---@param path string
---@param wants_optimizer boolean
---@return jobrun.Saved
local function read_folder(ctx, path, wants_optimizer)
  -- Rank 0 decides, since another node's disk may hold only its own part of a step.
  local is_jobruns = ctx.is_main and or_fail(path, function()
    return trainers.is_jobruns(open_folder(path))
  end)
  if ctx.comm:broadcast_value(is_jobruns) then
    local saved, problem = checkpoint_series.read(ctx, path)
    if not saved then
      error(("cannot start from %s: %s; a run's directory gives its last whole step"):format(path, problem), 0)
    end
    return saved
  end
  return or_fail(path, function()
    local state, found = trainers.read(open_folder(path), wants_optimizer)
    return { path = found, state = state }
  end)
end

---@param ctx jobrun.Context
---@param path string
---@return jobrun.Saved
local function read_file(ctx, path)
  local parent, name = fs.split(path)
  if name:find("%.index%.json$") then
    return or_fail(path, function()
      return { path = path, state = { model = trainers.read_index(open_folder(parent), name) } }
    end)
  end
  local state = checkpoint.read(path)
  if type(state) ~= "table" then
    error(
      ("%s holds %s, and no weights by name"):format(path, tensor.is_tensor(state) and "one tensor" or type(state)),
      0
    )
  end
  local saved, own = { path = path, state = state }, fs.join(parent, ("rank%d.safetensors"):format(ctx.rank))
  -- If it can't be looked at, reading it names the cause.
  if name == "state.safetensors" and fs.look(own) ~= false then
    saved.own = checkpoint.read(own)
  end
  return saved
end

---@param ctx jobrun.Context
---@param options jobrun.StartOptions
---@return jobrun.Saved
local function read_given(ctx, options)
  local path = assert(options.checkpoint)
  if fs.kind(path) == "folder" then
    return read_folder(ctx, path, options.optimizer ~= nil and not options.finetune)
  end
  return read_file(ctx, path)
end

---@param model jobrun.Layer
---@return jobrun.Parameter[]
local function parameters_of(model)
  return model.named_parameters and model:named_parameters() or {}
end

---@param ctx jobrun.Context
---@param optimizer jobrun.AdamW
---@param model jobrun.Layer
---@param state table
local function load_optimizer(ctx, optimizer, model, state)
  local theirs, problem = contents.optimizer(state)
  if not theirs then
    error(("%s; %s"):format(problem, ONLY_WEIGHTS), 0)
  end
  local ok, result = pcall(optimizer.load_state_dict, optimizer, theirs, parameters_of(model))
  if not ok then
    error(("%s; %s"):format(result, ONLY_WEIGHTS), 0)
  elseif ctx.is_main and type(result) == "table" and type(result[1]) == "string" then
    io.stderr:write(("the optimizer goes on with this job's %s\n"):format(text.series(result)))
  end
end

---@param state table
---@param optimizer? jobrun.AdamW Loaded from it.
---@return integer
local function step_of(state, optimizer)
  local step, doubtful_key = contents.step(state)
  if step and not doubtful_key then
    return step
  end
  local taken = optimizer and optimizer:steps_taken() or 0
  if taken == 0 then
    return step or 0
  elseif step and step ~= taken then
    local message = "the checkpoint's %s is %d, but its optimizer has taken %d steps; going on from the optimizer's"
    warning.once(message:format(doubtful_key, step, taken))
  end
  return taken
end

---@param ctx jobrun.Context
---@param saved jobrun.Saved
---@param options jobrun.StartOptions
---@param is_finetune? boolean
---@return string[] skipped
local function load(ctx, saved, options, is_finetune)
  local may_skip, optimizer = is_finetune and options.skip_mismatched, options.optimizer
  local weights = contents.weights(saved.state)
  local skipped = options.model:load_state_dict(weights, { strict = not may_skip })
  if is_finetune then
    return skipped
  elseif optimizer then
    load_optimizer(ctx, optimizer, options.model, saved.state)
  end
  saved.step = saved.step or step_of(saved.state, optimizer)
  -- Without a saved state, as with another number of ranks, the first steps' draws must not come again.
  math.randomseed(ctx.rank_seed, saved.step)
  random_state(saved.own and saved.own.random)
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
  local saved = own
  if not saved and options.checkpoint then
    saved = read_given(ctx, options)
  end
  if not saved then
    if is_finetune then
      error("finetune needs a `checkpoint` to start from", 0)
    end
    return nil
  end
  saved.is_given = not own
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
  if is_finetune then
    return nil
  end
  return saved
end
