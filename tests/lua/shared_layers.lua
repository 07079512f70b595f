-- Models that use a layer or a parameter twice, beside those of tests/peers/shared_layers.py.
local check = require "check"
local nn = require "jobrun.nn"
local optim = require "jobrun.optim"
local tensor = require "jobrun.tensor"

local cases = {}

local function residual(inner)
  return {
    inner = inner,
    forward = function(_, input)
      return input:add(inner:forward(input))
    end,
    backward = function(_, grad)
      return grad:add(inner:backward(grad))
    end,
    named_parameters = function()
      local list = {}
      for index, parameter in ipairs(inner:named_parameters()) do
        list[index] = setmetatable(
          { name = "inner." .. parameter.name },
          { __index = parameter, __newindex = parameter }
        )
      end
      return list
    end,
  }
end

-- Multiplies by what `factor_for` gives, which it keeps where no container can see it.
local function scaling(factor_for, slope)
  local factor
  return {
    forward = function(_, input)
      factor = factor_for(input)
      return input:mul(factor)
    end,
    backward = function(_, grad)
      return grad:mul(factor):mul_(slope)
    end,
  }
end

local function model_of(name)
  local double = { dtype = "float64" }
  local a, b, c, d = nn.linear(4, 4, double), nn.linear(4, 4, double), nn.linear(4, 4, double), nn.linear(4, 4, double)
  local relu, conv = nn.relu(), nn.conv2d(1, 1, { kernel_size = 2, dtype = "float64" })
  local block, square = nn.sequential { a, relu }, scaling(a.weight.value.clone, 2)
  c.weight, d.weight.value = a.weight, a.weight.value
  local layers = {
    adjacent = { a, a, a },
    relu = { a, relu, b, relu },
    block = { block, b, block },
    across = { block, nn.sequential { b, nn.sequential { a, a } } },
    tied = { a, nn.relu(), c },
    tied_values = { a, nn.relu(), d },
    conv = { conv, relu, conv, nn.flatten() },
    own_layer = { a, square, b, square },
    own_container = { residual(block), b, residual(block) },
  }
  return nn.sequential(layers[name])
end

local function as_lists(tensors)
  local lists = {}
  for name, value in pairs(tensors) do
    lists[name] = value:totable()
  end
  return lists
end

function cases.training_matches_pytorchs(ctx)
  local results = require("jobrun.checkpoint").read "shared.pt"
  for _, name in ipairs(require("jobrun.internal.base.text").sorted_keys(results)) do
    local theirs, model = results[name], model_of(name)
    model:load_state_dict(theirs.before)
    local parallel, optimizer = nn.data_parallel(model, ctx.comm), optim.adamw(model:named_parameters(), { lr = 0.1 })
    local count = theirs.labels:numel() // ctx.world_size
    local x, labels = theirs.x:rows(1 + ctx.rank * count, count), theirs.labels:rows(1 + ctx.rank * count, count)
    for _ = 1, 3 do
      optimizer:zero_grad()
      model:backward(select(2, tensor.cross_entropy(model:forward(x), labels)))
      parallel:average_gradients(count)
      optimizer:step()
    end
    local names, grads = {}, {}
    for index, parameter in ipairs(model:named_parameters()) do
      names[index], grads[parameter.name] = parameter.name, parameter.grad
    end
    check.equal(names, theirs.names, name)
    check.equal(as_lists(grads), as_lists(theirs.grads), name .. ": gradients", 1e-7)
    check.equal(as_lists(model:state_dict()), as_lists(theirs.after), name .. ": weights", 1e-7)
  end
end

function cases.a_shared_layer_that_draws_gets_the_same_draws_again()
  local noise = scaling(function()
    return math.random(2, 1000)
  end, 1)
  local model, one = nn.sequential { noise, noise }, tensor.ones { 1 }
  check.equal(model:forward(one):get(1), model:backward(one):get(1))
end

function cases.a_shared_layer_runs_forward_once_for_each_use()
  local calls = 0
  local counter = scaling(function()
    calls = calls + 1
    return calls + 1
  end, 1)
  local model, one = nn.sequential { counter, counter }, tensor.ones { 1 }
  check.equal({ model:forward(one):get(1), model:backward(one):get(1), calls }, { 6, 6, 2 })
end

local function times(weight)
  local layer = nn.linear(1, 1, { bias = false })
  layer.weight.value:fill(weight)
  return layer
end

local function x(value)
  return tensor.from { { value } }
end

local function grads(...)
  local list = {}
  for index, layer in ipairs { ... } do
    list[index] = layer.weight.grad:get(1)
  end
  return list
end

function cases.models_that_share_layers_may_all_run_forward_first()
  local a, b, head, relu = times(2), times(-3), times(5), nn.relu()
  local first, second = nn.sequential { a, relu, head }, nn.sequential { b, relu, head }
  for _ = 1, 2 do
    first:forward(x(1))
    second:forward(x(7))
    first:backward(x(1))
    second:backward(x(1))
  end
  check.equal(grads(a, b, head), { 10, 0, 4 })
end

function cases.a_part_may_run_alone_between_forward_and_backward()
  local g, d = times(2), times(3)
  for _, critic in ipairs { d, nn.sequential { d } } do
    local both = nn.sequential { g, critic }
    d.weight.grad:fill(0)
    both:forward(x(1))
    critic:forward(x(7))
    both:backward(x(1))
    check.equal(grads(d), { 2 })
    critic:backward(x(1))
    check.equal(grads(d), { 9 })
    critic:forward(g:forward(x(5)))
    both:backward(x(1))
    check.equal(grads(d), { 19 })
  end
end

function cases.layers_may_refer_to_each_other()
  local a, b, tap = times(2), times(3), {}
  local join = { tap = tap }
  function tap:forward(input)
    self.input, self.extra = input, nil
    return input
  end
  function tap:backward(grad)
    return grad:add(self.extra)
  end
  function join:forward(input)
    return input:add(self.tap.input)
  end
  function join:backward(grad)
    self.tap.extra = grad:clone()
    return grad
  end
  local model = nn.sequential { a, tap, b, join }
  model:forward(x(1))
  model:backward(x(1))
  check.equal(grads(a, b), { 4, 2 })
end

function cases.a_layer_that_is_used_twice_may_remember_in_any_way()
  local ways = {
    field = function(self, input)
      self.input = input
      return input:mul(input)
    end,
    buffers = function(self, input)
      self.input, self.output = (self.input or x(0)):copy_(input), self.output or x(0)
      return input:mul(input, self.output)
    end,
    stack = function(self, input)
      table.insert(self.stack, input)
      return input:mul(input)
    end,
  }
  local function backward(self, grad)
    return grad:mul(self.input or table.remove(self.stack)):mul_(2)
  end
  for name, forward in pairs(ways) do
    for _, wrap in ipairs { assert, residual } do
      local a, square = times(2), { forward = forward, backward = backward, stack = {} }
      local model = nn.sequential { wrap(square), a, wrap(square) }
      for _ = 1, 2 do
        model:forward(x(3))
        check.equal(model:backward(x(1)):get(1), wrap == assert and 432 or 686, name)
      end
      check.equal({ grads(a)[1], #square.stack }, { wrap == assert and 648 or 1176, 0 }, name)
    end
  end
end

function cases.a_tensor_is_never_stepped_twice()
  local model = nn.sequential { nn.linear(1, 1) }
  check.fails(
    "given twice",
    optim.adamw,
    { { params = model:named_parameters() }, { params = model:named_parameters() } }
  )
end

function cases.a_tied_weight_trains_if_any_use_does()
  local a, b = times(2), times(3)
  b.weight.value, a.weight.requires_grad = a.weight.value, false
  local model = nn.sequential { a, b }
  local optimizer = optim.adamw(model:named_parameters(), { lr = 0.5, weight_decay = 0 })
  model:backward(model:forward(x(1)))
  optimizer:step()
  check.equal(a.weight.value:get(1), 1.5, "weight", 1e-6)
end

function cases.a_tied_weight_loads_from_the_layer_that_made_it()
  local a, b = times(0), times(0)
  a.weight = b.weight
  nn.sequential({ a, b }):load_state_dict { ["0.weight"] = x(2), ["1.weight"] = x(3) }
  check.equal(a.weight.value:get(1), 3)
end

function cases.a_parameter_in_joined_lists_is_stepped_once()
  for _, is_grouped in ipairs { false, true } do
    local a, b = times(2), times(3)
    b.weight = a.weight
    local list = { b:named_parameters()[1], a:named_parameters()[1] }
    local groups = { { params = { list[1] }, lr = 0 }, { params = { list[2] } } }
    a.weight.grad:fill(1)
    optim.adamw(is_grouped and groups or list, { lr = 0.5, weight_decay = 0 }):step()
    check.equal(a.weight.value:get(1), 1.5, "weight", 1e-6)
  end
end

function cases.a_layer_of_a_class_gains_no_fields()
  local Square = {}
  function Square:forward(input)
    self.input = input
    return input:mul(input)
  end
  function Square:backward(grad)
    return grad:mul(self.input):mul_(2)
  end
  local square = setmetatable({}, { __index = Square })
  local model = nn.sequential { square, square }
  model:forward(x(3))
  check.equal({ model:backward(x(1)):get(1), rawget(square, "forward") }, { 108 })
end

return check.job(cases)
