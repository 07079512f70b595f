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
  for _, name in ipairs(require("jobrun.base.text").sorted_keys(results)) do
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

function cases.a_shared_layer_that_cannot_be_repeated_is_refused()
  local calls = 0
  local counter = scaling(function()
    calls = calls + 1
    return calls
  end, 1)
  local model, one = nn.sequential { counter, counter }, tensor.ones { 1 }
  model:forward(one)
  check.fails("give each use a layer of its own", model.backward, model, one)
end

function cases.a_layer_that_another_model_has_run_meanwhile_is_refused()
  local trunk, x = nn.linear(1, 1), tensor.ones { 1, 1 }
  local first, second = nn.sequential { trunk, nn.linear(1, 1) }, nn.sequential { trunk, nn.linear(1, 1) }
  local output = first:forward(x)
  second:forward(x)
  first:backward(x)
  second:forward(output)
  check.fails("another model has run item 1", first.backward, first, x)
end

function cases.a_tensor_is_never_stepped_twice()
  local model = nn.sequential { nn.linear(1, 1) }
  check.fails(
    "given twice",
    optim.adamw,
    { { params = model:named_parameters() }, { params = model:named_parameters() } }
  )
end

return check.job(cases)
