-- Layers, gradient averaging and the sampler.
local check = require "check"
local nn = require "jobrun.nn"
local optim = require "jobrun.optim"
local sampler = require "jobrun.sampler"
local tensor = require "jobrun.tensor"

local cases = {}

local function model_of(device)
  local first = nn.conv2d(
    2,
    3,
    { kernel_size = { 3, 2 }, stride = { 2, 1 }, padding = { 1, 0 }, dtype = "float64", device = device }
  )
  local second = nn.conv2d(3, 2, { kernel_size = 2, padding = 1, bias = false, dtype = "float64", device = device })
  local height, width = table.unpack(second:output_size(first:output_size { 6, 5 }))
  local linear = nn.linear(2 * height * width, 4, { dtype = "float64", device = device })
  return nn.sequential { nn.sequential { first, nn.relu() }, second, nn.flatten(), linear }
end

local function batch_of(count, device)
  return tensor.zeros({ count, 2, 6, 5 }, "float64", device):normal_(5),
    tensor.zeros({ count }):uniform_(6, 0, 3.99):to(device, "int64")
end

function cases.gradients_match_finite_differences(ctx)
  local model, images, labels = model_of(ctx.device), batch_of(3, ctx.device)
  local function loss()
    return tensor.cross_entropy(model:forward(images), labels)
  end
  local wanted = model:named_parameters()
  wanted[#wanted + 1] = { name = "input", value = images, grad = model:backward(select(2, loss())) }
  for _, parameter in ipairs(wanted) do
    for index, original in ipairs(parameter.value:totable()) do
      parameter.value:set(index, original + 1e-6)
      local above = loss()
      parameter.value:set(index, original - 1e-6)
      local slope = (above - loss()) / 2e-6
      parameter.value:set(index, original)
      check.equal(parameter.grad:get(index), slope, parameter.name, 1e-7)
    end
  end
end

function cases.parameters_are_named_as_in_pytorch(ctx)
  local names = {}
  for index, parameter in ipairs(model_of(ctx.device):named_parameters()) do
    names[index] = parameter.name
  end
  check.equal(names, { "0.0.weight", "0.0.bias", "1.weight", "3.weight", "3.bias" })
end

function cases.averaged_gradients_are_those_of_the_whole_batch(ctx)
  local model, alone = model_of(ctx.device), model_of(ctx.device)
  local parallel = nn.data_parallel(model, ctx.comm)
  for index, parameter in ipairs(alone:named_parameters()) do
    parameter.value:copy_(model:named_parameters()[index].value)
  end
  for _, total in ipairs { 7, 2 } do
    local images, labels = batch_of(total, ctx.device)
    local rows = sampler.training(ctx, { size = total, batch_size = total }):epoch(1)()
    optim.adamw(model:named_parameters()):zero_grad()
    optim.adamw(alone:named_parameters()):zero_grad()
    local loss, grad = tensor.cross_entropy(model:forward(images:gather_rows(rows)), labels:gather_rows(rows))
    model:backward(grad, false)
    local whole_loss, whole_grad = tensor.cross_entropy(alone:forward(images), labels)
    alone:backward(whole_grad, false)
    check.equal(parallel:average_gradients(rows:numel(), loss), whole_loss, "loss", 1e-12)
    for index, parameter in ipairs(model:named_parameters()) do
      check.equal(parameter.grad:totable(), alone:named_parameters()[index].grad:totable(), parameter.name, 1e-12)
    end
  end
end

function cases.a_frozen_parameter_stays(ctx)
  local model, images, labels = model_of(ctx.device), batch_of(3, ctx.device)
  local frozen, free = table.unpack(model:named_parameters())
  local before = { frozen.value:tobytes(), free.value:tobytes() }
  frozen.requires_grad = false
  model:backward(select(2, tensor.cross_entropy(model:forward(images), labels)))
  optim.adamw(model:named_parameters()):step()
  assert(frozen.value:tobytes() == before[1] and free.value:tobytes() ~= before[2])
end

local function everyones(ctx, own)
  local all = {}
  for _, part in ipairs(ctx.comm:allgather_value(own)) do
    table.move(part, 1, #part, #all + 1, all)
  end
  return all
end

function cases.an_epoch_has_each_item_once_in_an_order_that_ignores_the_ranks(ctx)
  local options, orders = { size = 23, batch_size = 5 }, {}
  for epoch = 1, 2 do
    local order, next_alone = {}, sampler.training({ rank = 0, world_size = 1, seed = ctx.seed }, options):epoch(epoch)
    for rows in sampler.training(ctx, options):epoch(epoch) do
      local batch = everyones(ctx, rows:totable())
      check.equal(batch, next_alone():totable())
      table.move(batch, 1, #batch, #order + 1, order)
    end
    orders[epoch] = table.concat(order, " ")
    table.sort(order)
    for index = 1, 23 do
      check.equal(order[index], index - 1)
    end
  end
  assert(orders[1] ~= orders[2])
  check.equal(sampler.training(ctx, { size = 23, batch_size = 5, drop_last = true }).batches, 4)
end

function cases.evaluation_counts_each_item_once(ctx)
  for _, size in ipairs { 0, 2, 10, 101 } do
    local own, expected = {}, {}
    for first, count in sampler.evaluation(ctx, { size = size, batch_size = 7 }) do
      ctx.comm:barrier()
      for row = first, first + count - 1 do
        own[#own + 1] = row
      end
    end
    for row = 1, size do
      expected[row] = row
    end
    check.equal(everyones(ctx, own), expected)
  end
end

return check.job(cases)
