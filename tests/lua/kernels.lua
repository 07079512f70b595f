-- Each kernel on the rank's device against the CPU's, and a short training on generated data.
local check = require "check"
local nn = require "jobrun.nn"
local optim = require "jobrun.optim"
local tensor = require "jobrun.tensor"

local cases = {}

local TOLERANCE = { float32 = 1e-4, float64 = 1e-11, float16 = 0.07, bfloat16 = 0.6 }

local function compare(ctx, dtype, work)
  local function results(device)
    local seed = 0
    local function random(shape, high, wanted)
      seed = seed + 1
      return tensor
        .zeros(shape, "float64")
        :uniform_(seed, (high or dtype == "uint8") and 0 or -4, high or 4)
        :to(wanted or dtype)
        :to(device)
    end
    local all = work(random, device)
    for index, result in ipairs(all) do
      all[index] = tensor.is_tensor(result) and { result:dtype(), table.concat(result:shape(), " "), result:totable() }
        or result
    end
    return all
  end
  check.equal(results(ctx.device), results "cpu", dtype, TOLERANCE[dtype])
end

function cases.element_wise_and_reductions(ctx)
  for _, dtype in ipairs(check.DTYPES) do
    compare(ctx, dtype, function(random)
      local a, long, all = random { 3, 5, 37 }, random { 10007 }, {}
      for _, name in ipairs { "add", "sub", "mul", "minimum", "maximum", "eq", "where_positive" } do
        for _, b in ipairs { random { 3, 5, 37 }, random { 5, 1 }, random { 37 }, 2 } do
          all[#all + 1] = a[name](a, b)
        end
      end
      for _, name in ipairs { "sum", "min", "max", "argmax" } do
        table.move({ a[name](a, 1), a[name](a, 3), a[name](a), long[name](long) }, 1, 4, #all + 1, all)
      end
      for _, other in ipairs(check.DTYPES) do
        all[#all + 1] = a:to(other)
      end
      all[#all + 1] = a:gather_rows(random({ 6 }, 2.9, "int64"))
      all[#all + 1] = long:rows(2, 5000):copy_(long:rows(1, 5000)):set(3, 1)
      all[#all + 1] = random({ 0, 3 }):fill(1):add_(1)
      return all
    end)
  end
end

function cases.kernels_for_training(ctx)
  for _, dtype in ipairs { "float32", "float64" } do
    compare(ctx, dtype, function(random)
      local a, b, batch = random { 7, 5 }, random { 5, 9 }, random { 4, 5, 9 }
      local patches = { kernel_size = { 4, 2 }, stride = { 3, 1 }, padding = { 2, 0 } }
      local columns = tensor.unfold(random { 2, 3, 6, 7 }, patches)
      patches.output_size = { 6, 7 }
      local settings = { lr = 0.1, beta1 = 0.9, beta2 = 0.99, eps = 1e-8, weight_decay = 0.2, step = 3 }
      return {
        a:exp(),
        a:abs():log(),
        a:abs():sqrt(),
        a:tanh(),
        a:div(3),
        a:clone():uniform_(1, -2, 3),
        a:clone():normal_(2),
        columns,
        tensor.fold(columns, patches),
        tensor.matmul(a, b),
        tensor.matmul(b, a, { transpose_a = true, transpose_b = true }),
        tensor.matmul(a, batch),
        tensor.matmul(batch, batch, { transpose_b = true, accumulate = true, out = random { 5, 5 } }),
        tensor.adamw_(a:clone(), random { 7, 5 }, random { 7, 5 }, a:abs(), settings),
        tensor.cross_entropy(a, random({ 7 }, 4.9, "int64")),
      }
    end)
  end
end

function cases.bad_indices_are_named(ctx)
  local logits, labels = tensor.zeros({ 2, 3 }, "float32", ctx.device), tensor.from({ 0, 7 }, "int64", ctx.device)
  check.fails("label 7 is not between 0 and 2", tensor.cross_entropy, logits, labels)
  check.fails("row index 7 is not between 0 and 1", function()
    return logits:gather_rows(labels):sum()
  end)
  check.equal(logits:sum(), 0)
end

function cases.a_network_learns_which_half_is_brighter(ctx)
  local model = nn.sequential {
    nn.conv2d(1, 4, { kernel_size = 3, stride = 2, padding = 1, device = ctx.device }),
    nn.relu(),
    nn.flatten(),
    nn.linear(64, 2, { device = ctx.device }),
  }
  local parallel, optimizer, loss =
    nn.data_parallel(model, ctx.comm), optim.adamw(model:named_parameters(), { lr = 0.02 }), 1
  for _ = 1, 80 do
    local images = tensor.zeros({ 32, 1, 8, 8 }, "float32", ctx.device):normal_(math.random(0))
    local own, grad = tensor.cross_entropy(model:forward(images), images:view({ 32, 2, 32 }):sum(3):argmax(2))
    optimizer:zero_grad()
    model:backward(grad, false)
    loss = 0.9 * loss + 0.1 * parallel:average_gradients(32, own)
    optimizer:step()
  end
  assert(loss < 0.35, loss)
  local weights = ctx.comm:allgather_value(model:named_parameters()[1].value:tobytes())
  assert(weights[1] == weights[#weights])
end

return check.job(cases)
