-- jobrun's side of bench/checkpoints.py: prints the seconds to save 1 GB, and to load it into a model.
local checkpoint = require "jobrun.checkpoint"
local tensor = require "jobrun.tensor"

---@param ctx jobrun.Context
local function run(ctx)
  local model = {}
  for layer = 1, 100 do
    model["layer" .. layer] = tensor.ones { 2500000 }
  end
  local began = ctx:clock()
  checkpoint.write("model.safetensors", model)
  local saved = ctx:clock()
  for name, weights in pairs(checkpoint.read("model.safetensors")) do
    model[name]:copy_(weights)
  end
  print(saved - began, ctx:clock() - saved)
  os.remove "model.safetensors"
end

return { hooks = { run = run } }
