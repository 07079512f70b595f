-- Where the trainer would go. It trains nothing: it shows what each rank is given, by cutting a blank
-- clip into the patches that the options describe.
local tensor = require "jobrun.tensor"

local network = {}

---@param opt table
---@param ctx jobrun.Context
---@return {train: function}
function network.new(opt, ctx)
  local function train()
    local height, width = table.unpack(opt.input_resolution)
    local clip = tensor.zeros({ opt.num_frames, 3, height, width }, "float32", ctx.device)
    local patches = tensor.unfold(clip, { kernel_size = opt.kernel_size, stride = opt.stride, padding = opt.padding })
    ctx:print(("%d patches in a %dx%d frame"):format(patches:shape()[3], height, width))
    print(("flow model %s from %s; finetune: %s"):format(opt.flow_config.model, opt.flow_checkPoint, opt.finetune))
  end
  return { train = train }
end

return network
