-- Learns in which quadrant of the plane a point lies. It can be stopped, and resumed.
local checkpoint = require "jobrun.checkpoint"
local nn = require "jobrun.nn"
local optim = require "jobrun.optim"
local option = require "jobrun.option"
local seeds = require "jobrun.seeds"
local tensor = require "jobrun.tensor"

local quadrant = {}

quadrant.options = {
  hidden = option.integer { default = 32, min = 1, help = "units in the hidden layer" },
  lr = option.number { default = 0.01, min = 0, help = "AdamW's learning rate" },
  batch_size = option.integer { default = 64, min = 1, help = "points in a step, on each rank" },
  steps = option.integer { default = 500, min = 0, help = "how long to train" },
}

---Made from the step, so that a resumed run sees the same data.
---@param ctx jobrun.Context
---@param step integer
---@return jobrun.Tensor points
---@return jobrun.Tensor labels
local function batch(ctx, step)
  local points = tensor.zeros({ ctx.opt.batch_size, 2 }, "float32", ctx.device):normal_(seeds.at(ctx.rank_seed, step))
  local corners = tensor.from({ { 1, -1, -1, 1 }, { 1, 1, -1, -1 } }, "float32", ctx.device)
  return points, tensor.matmul(points, corners):argmax(2)
end

---@param opt table
---@param ctx jobrun.Context
---@return {train: function}
function quadrant.new(opt, ctx)
  local here = { device = ctx.device }
  local model = nn.sequential { nn.linear(2, opt.hidden, here), nn.relu(), nn.linear(opt.hidden, 4, here) }
  local parallel = nn.data_parallel(model, ctx.comm)
  local optimizer = optim.adamw(model:named_parameters(), { lr = opt.lr })
  local series = checkpoint.series(ctx)

  local function train()
    local saved = checkpoint.start(ctx, { model = model, optimizer = optimizer, series = series })
    local step = saved and saved.step or 0
    local function save()
      series:save(step, { model = model:state_dict(), optimizer = optimizer:state_dict() })
    end
    while step < opt.steps and not ctx:should_stop() do
      step = step + 1
      local points, labels = batch(ctx, step)
      local loss, grad = tensor.cross_entropy(model:forward(points), labels)
      optimizer:zero_grad()
      model:backward(grad, false)
      loss = parallel:average_gradients(opt.batch_size, loss)
      optimizer:step()
      ctx:log_metrics(step, { loss = loss })
      if step % 100 == 0 then
        print(("step %d: loss %.4f"):format(step, loss))
        save()
      end
    end
    save()
  end
  return { train = train }
end

return quadrant
