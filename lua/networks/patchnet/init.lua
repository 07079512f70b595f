-- Classifies Fashion-MNIST: a strided convolution, ReLU, and a linear layer.
local option = require "jobrun.option"
local data = require "networks.patchnet.data"
local nn = require "jobrun.nn"
local optim = require "jobrun.optim"
local progress = require "jobrun.progress"
local sampler = require "jobrun.sampler"
local tensor = require "jobrun.tensor"

local patchnet = {}

patchnet.options = {
  data = option.file {
    default = "/usr/share/datasets/fashion-mnist",
    help = "the folder with the data set",
    hint = data.HOW_TO_GET,
  },
  input_resolution = option.pair { default = 28, min = 1, max = 4096, help = "images are resized to this" },
  channels = option.integer { default = 32, min = 1, help = "filters of the convolution" },
  kernel_size = option.pair { default = 7, min = 1, help = "patch size" },
  stride = option.pair { default = 3, min = 1, help = "step between patches" },
  padding = option.pair { default = 3, min = 0, help = "zeros around an image" },
  lr = option.number { default = 2e-3, min = 0, help = "AdamW's learning rate" },
  weight_decay = option.number { default = 0.01, min = 0, help = "AdamW's weight decay" },
  batch_size = option.integer { default = 128, min = 1, help = "images in a step, over all ranks" },
  epochs = option.integer { default = 2, min = 0, help = "passes over the training images" },
  max_steps = option.integer { optional = true, min = 0, help = "end the training after this many steps" },
}

---@class patchnet.Trainer
---@field opt table
---@field ctx jobrun.Context
---@field model jobrun.Sequential
---@field parallel jobrun.DataParallel
---@field optimizer jobrun.AdamW
---@field step integer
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
  self.optimizer:step()
  self.step = self.step + 1
  return loss
end

function Trainer:fit()
  local opt, ctx = self.opt, self.ctx
  local training = data.load(opt.data, "train", opt.input_resolution, ctx.device)
  local batches = sampler.training(ctx, { size = training.size, batch_size = opt.batch_size })
  for epoch = 1, opt.epochs do
    local steps = math.min(batches.batches, (opt.max_steps or math.maxinteger) - self.step)
    if steps == 0 then
      return
    end
    local bar, next_batch = progress.bar(ctx, steps, ("epoch %d/%d"):format(epoch, opt.epochs)), batches:epoch(epoch)
    for _ = 1, steps do
      local loss = self:learn(training:gather(assert(next_batch())))
      ctx:log_metrics(self.step, { loss = loss })
      bar:step { loss = loss }
    end
    bar:finish()
  end
end

---@param test patchnet.Split
function Trainer:evaluate(test)
  local ctx, predictions, correct = self.ctx, {}, 0
  for first, count in sampler.evaluation(ctx, { size = test.size, batch_size = self.opt.batch_size }) do
    local images, labels = test:rows(first, count)
    local predicted = self.model:forward(images):argmax(2)
    correct = correct + predicted:eq(labels):sum()
    for offset, class in ipairs(predicted:totable()) do
      predictions[#predictions + 1] = { index = first + offset - 1, predicted = class }
    end
  end
  local accuracy = ctx.comm:allreduce(correct) / test.size
  local path = ctx:save_result(predictions, ctx.dir, "predictions")
  ctx:log_metrics(self.step, { accuracy = accuracy })
  print(("test accuracy %.2f%%; predictions in %s"):format(100 * accuracy, path))
end

function Trainer:train()
  -- First, so that a missing file doesn't cost a training.
  local test = data.load(self.opt.data, "t10k", self.opt.input_resolution, self.ctx.device)
  self:fit()
  self:evaluate(test)
end

---@param opt table
---@param ctx jobrun.Context
---@return patchnet.Trainer
function patchnet.new(opt, ctx)
  local conv = nn.conv2d(
    1,
    opt.channels,
    { kernel_size = opt.kernel_size, stride = opt.stride, padding = opt.padding, device = ctx.device }
  )
  local height, width = table.unpack(conv:output_size(opt.input_resolution))
  local model = nn.sequential {
    conv,
    nn.relu(),
    nn.flatten(),
    nn.linear(opt.channels * height * width, data.CLASSES, { device = ctx.device }),
  }
  return setmetatable({
    opt = opt,
    ctx = ctx,
    model = model,
    parallel = nn.data_parallel(model, ctx.comm),
    optimizer = optim.adamw(model:named_parameters(), { lr = opt.lr, weight_decay = opt.weight_decay }),
    step = 0,
  }, Trainer)
end

return patchnet
