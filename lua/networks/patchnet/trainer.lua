-- The training loop: with checkpoints, a stop that can be resumed, metrics and an MLPerf log.
local checkpoint = require "jobrun.checkpoint"
local data = require "networks.patchnet.data"
local mllog = require "jobrun.mllog"
local nn = require "jobrun.nn"
local optim = require "jobrun.optim"
local progress = require "jobrun.progress"
local sampler = require "jobrun.sampler"
local tensor = require "jobrun.tensor"

local KEYS = mllog.constants

---@class patchnet.Trainer
---@field opt table
---@field ctx jobrun.Context
---@field model jobrun.Layer
---@field parallel jobrun.DataParallel
---@field optimizer jobrun.AdamW
---@field set_rate fun(step: integer): number
---@field series jobrun.Series
---@field log jobrun.Mllog
---@field step integer Steps taken.
---@field epoch_size integer
---@field saved_step? integer
---@field position {seed: integer, epoch: integer, batch: integer, batch_size: integer} The epoch it is in, and its batches done.
local Trainer = {}
Trainer.__index = Trainer

---@param images jobrun.Tensor
---@param labels jobrun.Tensor
---@return number loss The mean over the whole batch.
function Trainer:learn(images, labels)
  local loss, grad = tensor.cross_entropy(self.model:forward(images), labels)
  self.optimizer:zero_grad()
  self.model:backward(grad, false)
  loss = self.parallel:average_gradients(labels:numel(), loss)
  self.set_rate(self.step)
  self.optimizer:step()
  self.step, self.position.batch = self.step + 1, self.position.batch + 1
  return loss
end

function Trainer:save()
  if self.saved_step ~= self.step then
    local state = {
      model = self.model:state_dict(),
      optimizer = self.optimizer:state_dict(),
      step = self.step,
      sampler = self.position,
    }
    self.series:save(self.step, state, { random = checkpoint.random_state() })
    self.saved_step = self.step
  end
end

---@param batches_per_epoch integer
function Trainer:restore(batches_per_epoch)
  local opt = self.opt
  local saved = checkpoint.start(self.ctx, {
    model = self.model,
    optimizer = self.optimizer,
    series = self.series,
    checkpoint = opt.checkpoint,
    finetune = opt.finetune,
    skip_mismatched = opt.skip_mismatched,
  })
  self.step = saved and saved.step or 0
  if saved and not saved.is_given then
    self.saved_step = saved.step
  end
  -- Other trainers' checkpoints have no position like this one's, so theirs follows from the step.
  local stored = saved and saved.state.sampler
  local position
  if type(stored) == "table" and stored.epoch and stored.batch then
    position = stored
  else
    position =
      { seed = self.ctx.seed, epoch = self.step // batches_per_epoch + 1, batch = self.step % batches_per_epoch }
  end
  position.batch = position.batch * (position.batch_size or opt.batch_size) // opt.batch_size
  position.batch_size = opt.batch_size
  self.position = position
end

---@param training patchnet.Split
---@param batches jobrun.TrainingSampler
---@param steps integer
---@return boolean stopped
function Trainer:run_epoch(training, batches, steps)
  local ctx, position = self.ctx, self.position
  local bar = progress.bar(ctx, steps, ("epoch %d/%d"):format(position.epoch, self.opt.epochs))
  local next_batch, stopped = batches:epoch(position.epoch, position.batch), false
  for _ = 1, steps do
    local loss = self:learn(training:gather(assert(next_batch())))
    ctx:log_metrics(self.step, { loss = loss })
    bar:step { loss = loss }
    stopped = ctx:should_stop()
    if stopped then
      break
    elseif self.step % self.opt.checkpoint_every == 0 then
      self:save()
    end
  end
  bar:finish()
  return stopped
end

---@param training patchnet.Split
---@return boolean stopped
function Trainer:fit(training)
  local opt, position = self.opt, self.position
  local batches =
    sampler.training(self.ctx, { size = training.size, batch_size = opt.batch_size, seed = position.seed })
  while true do
    if position.batch >= batches.batches then
      position.epoch, position.batch = position.epoch + 1, 0
    end
    local steps = math.min(batches.batches - position.batch, (opt.max_steps or math.maxinteger) - self.step)
    if position.epoch > opt.epochs or steps <= 0 then
      return false
    end
    self.log:start(KEYS.EPOCH_START, self:progress_so_far())
    local stopped = self:run_epoch(training, batches, steps)
    self.log:finish(KEYS.EPOCH_STOP, self:progress_so_far())
    if stopped then
      return true
    end
  end
end

---@return jobrun.MllogOptions
function Trainer:progress_so_far()
  local position = self.position
  local samples = (position.epoch - 1) * self.epoch_size
    + math.min(position.batch * position.batch_size, self.epoch_size)
  return { metadata = { epoch_num = math.min(position.epoch, self.opt.epochs), samples_count = samples } }
end

---@param test patchnet.Split
function Trainer:evaluate(test)
  local ctx, predictions, correct = self.ctx, {}, 0
  self.log:start(KEYS.EVAL_START, self:progress_so_far())
  for first, count in sampler.evaluation(ctx, { size = test.size, batch_size = self.opt.batch_size }) do
    local images, labels = test:rows(first, count)
    local predicted = self.model:forward(images):argmax(2)
    correct = correct + predicted:eq(labels):sum()
    for offset, class in ipairs(predicted:totable()) do
      predictions[#predictions + 1] = { index = first + offset - 1, predicted = class }
    end
  end
  local accuracy = ctx.comm:allreduce(correct) / test.size
  self.log:event(KEYS.EVAL_ACCURACY, accuracy, self:progress_so_far())
  self.log:finish(KEYS.EVAL_STOP, self:progress_so_far())
  local path = ctx:save_result(predictions, ctx.dir, "predictions")
  ctx:log_metrics(self.step, { accuracy = accuracy })
  print(("test accuracy %.2f%%; predictions in %s"):format(100 * accuracy, path))
end

function Trainer:log_settings()
  local log, opt = self.log, self.opt
  log:event(KEYS.CACHE_CLEAR, false)
  log:start(KEYS.INIT_START)
  log:submission { org = "jobrun", division = KEYS.OPEN, status = KEYS.RESEARCH }
  log:event(KEYS.SEED, self.ctx.seed)
  log:event(KEYS.GLOBAL_BATCH_SIZE, opt.batch_size)
  log:event(KEYS.GRADIENT_ACCUMULATION_STEPS, 1)
  log:event(KEYS.OPT_NAME, "adamw")
  log:event(KEYS.OPT_BASE_LEARNING_RATE, opt.lr)
  log:event(KEYS.OPT_WEIGHT_DECAY, opt.weight_decay)
  log:finish(KEYS.INIT_STOP)
end

function Trainer:train()
  local opt, ctx, log = self.opt, self.ctx, self.log
  self:log_settings()
  -- MLPerf's clock starts before the data is touched.
  log:start(KEYS.RUN_START)
  local test = data.load(opt.data, "t10k", opt.input_resolution, ctx.device)
  local training = data.load(opt.data, "train", opt.input_resolution, ctx.device)
  log:event(KEYS.TRAIN_SAMPLES, training.size)
  log:event(KEYS.EVAL_SAMPLES, test.size)
  self.epoch_size = training.size
  self:restore((training.size - 1) // opt.batch_size + 1)
  local stopped = self:fit(training)
  self:save()
  if stopped then
    print(("stopped at step %d"):format(self.step))
  else
    self:evaluate(test)
  end
  if ctx.is_main and not stopped then
    checkpoint.write(ctx.dir .. "/weights.safetensors", self.model:state_dict())
  end
  log:finish(KEYS.RUN_STOP, { metadata = { status = stopped and KEYS.ABORTED or KEYS.SUCCESS } })
end

---@param opt table
---@param ctx jobrun.Context
---@param model jobrun.Layer
---@return patchnet.Trainer
return function(opt, ctx, model)
  local optimizer = optim.adamw(optim.weight_decay_groups(model:named_parameters(), opt.weight_decay), { lr = opt.lr })
  return setmetatable({
    opt = opt,
    ctx = ctx,
    model = model,
    parallel = nn.data_parallel(model, ctx.comm),
    optimizer = optimizer,
    set_rate = optim.step_lr(optimizer, { step_size = opt.lr_step_size or math.maxinteger, gamma = opt.lr_gamma }),
    series = checkpoint.series(ctx, { keep = opt.keep_checkpoints }),
    log = mllog.open(ctx, "patchnet"),
  }, Trainer)
end
