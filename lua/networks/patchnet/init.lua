-- Classifies Fashion-MNIST: a strided convolution, ReLU, and a linear layer.
local data = require "networks.patchnet.data"
local nn = require "jobrun.nn"
local option = require "jobrun.option"
local trainer = require "networks.patchnet.trainer"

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
  lr_step_size = option.integer { optional = true, min = 1, help = "lower the rate after every so many steps" },
  lr_gamma = option.number { default = 0.1, min = 0, help = "by this factor" },
  checkpoint = option.file { optional = true, pick = "latest", help = "start from this, jobrun's or PyTorch's" },
  finetune = option.boolean { default = false, help = "take only its weights, and start at step 0" },
  skip_mismatched = option.boolean { default = false, help = "in a finetune, leave out weights that don't fit" },
  checkpoint_every = option.integer { default = 500, min = 1, help = "steps between checkpoints" },
  keep_checkpoints = option.integer { default = 3, min = 1, help = "how many to keep" },
}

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
  return trainer(opt, ctx, model)
end

return patchnet
