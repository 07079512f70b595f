-- The launcher of a video-inpainting trainer, as a description. From this folder, with PyTorch:
--   jobrun -n 2 --dir runs/first launch.lua
--   jobrun resume runs/first train.steps=400
--   jobrun -n 2 launch.lua --finetune 1 --gen_state runs/first/checkpoint.tar
-- and for another config of the same shape:
--   jobrun launch.lua extends=path/to/train.yaml flow_checkPoint=path/to/folder
local files = require "jobrun.files"
local option = require "jobrun.option"

local STATES = { "gen_state", "dis_state", "opt_state" }

---Replaces the folder with its one checkpoint, and loads its one config.
---@param opt table
local function find_flow_model(opt)
  local folder = opt.flow_checkPoint
  opt.flow_checkPoint = assert(files.one(folder .. "/*.tar"))
  opt.flow_config = assert(files.load(folder .. "/*.yaml"))
end

---@param opt table
local function collect_states(opt)
  if opt.finetune and opt.gen_state == "" and not (opt.path and opt.path.gen_state) then
    error("--finetune needs the weights to start from; give --gen_state", 0)
  end
  opt.path = opt.path or {}
  for _, state in ipairs(STATES) do
    if opt[state] ~= "" then
      opt.path[state] = opt[state]
    end
  end
end

---Keys that the main config has win over those of the file.
---@param dataset table
---@param key string
local function load_data_config(dataset, key)
  for name, value in pairs(assert(files.load(dataset[key]))) do
    if dataset[name] == nil then
      dataset[name] = value
    end
  end
end

---After a restart or on a resume, the run's own checkpoint wins over those that it began with.
---@param opt table
local function prefer_own_checkpoint(opt)
  if files.kind(opt.checkpoint) then
    opt.finetune = false
    for _, state in ipairs(STATES) do
      opt.path[state] = opt.checkpoint
    end
  end
end

return {
  extends = "config/train.yaml",
  checkpoint = "${run:dir}/checkpoint.tar",
  options = {
    flow_checkPoint = option.file { default = "flow_checkpoint", help = "a folder with one *.tar and one *.yaml" },
    finetune = option.boolean { default = false, help = "load the weights only" },
    gen_state = option.string { default = "", help = "the generator's checkpoint" },
    dis_state = option.string { default = "", help = "the discriminator's checkpoint" },
    opt_state = option.string { default = "", help = "the optimizers' checkpoint" },
    input_resolution = option.pair { from = { "res_h", "res_w" }, min = 1, help = "the size of a frame" },
    kernel_size = option.pair { min = 1, help = "the size of a patch" },
    stride = option.pair { min = 1, help = "the step between patches" },
    padding = option.pair { from = { "pad_h", "pad_w" }, default = 3, min = 0, help = "zeros around a frame" },
  },
  hooks = {
    configure = function(opt)
      find_flow_model(opt)
      collect_states(opt)
      load_data_config(opt.datasets.train, "dataInfo_config")
      load_data_config(opt.datasets.val, "val_config")
    end,
    setup = function(ctx)
      prefer_own_checkpoint(ctx.opt)
    end,
  },
}
