-- Checkpoints, seeds, parameter groups and the evaluation sampler.
local check = require "check"
local checkpoint = require "jobrun.checkpoint"
local nn = require "jobrun.nn"
local optim = require "jobrun.optim"
local seeds = require "jobrun.seeds"
local tensor = require "jobrun.tensor"

local cases = {}

local function path_for(ctx)
  return ("%s/new folder/é%d.safetensors"):format(ctx.dir, ctx.rank)
end

local function random_value(depth)
  local leaves = { 0, -1, math.mininteger, 1.0, 1 / 3, math.huge, true, false, "", 'é\n"', "\xff\0", "$", "1" }
  if depth == 0 or math.random(3) == 1 then
    return leaves[math.random(#leaves)]
  end
  local value, is_list = {}, math.random(2) == 1
  for index = 1, math.random(0, 4) do
    value[is_list and index or leaves[math.random(#leaves)]] = random_value(depth - 1)
  end
  return value
end

function cases.plain_data_reads_back_as_written(ctx)
  local state = { whole = 1.0, integer = 1 }
  for index = 1, 300 do
    state[index] = random_value(4)
  end
  checkpoint.write(path_for(ctx), state)
  local read = checkpoint.read(path_for(ctx))
  check.equal(read, state)
  check.equal({ math.type(read.whole), math.type(read.integer) }, { "float", "integer" })
end

function cases.tensors_read_back_as_written(ctx)
  local state = { empty = tensor.zeros({ 0, 2 }, "float32", ctx.device), list = {} }
  for index, dtype in ipairs(check.DTYPES) do
    state.list[index] = { tensor.from({ { 1, 2, index } }, dtype, ctx.device) }
  end
  checkpoint.write(path_for(ctx), state)
  local read = checkpoint.read(path_for(ctx))
  check.equal(read.empty:shape(), { 0, 2 })
  for index, dtype in ipairs(check.DTYPES) do
    local value = read.list[index][1]
    check.equal({ value:dtype(), value:totable() }, { dtype, { 1, 2, index } })
  end
  check.equal(ctx.comm:allreduce(read.list[1][1]):sum(), 4 * ctx.world_size)
end

function cases.what_cannot_be_stored_is_named_and_harms_nothing(ctx)
  local loop, one = {}, tensor.ones { 1 }
  loop.again = loop
  checkpoint.write(path_for(ctx), { good = true })
  check.fails("model.act: a function", checkpoint.write, path_for(ctx), { model = { act = print } })
  check.fails("unknown option 'kep'", checkpoint.series, ctx, { kep = 1 })
  check.fails("contains itself", checkpoint.write, path_for(ctx), loop)
  check.fails("it is taken", checkpoint.write, path_for(ctx), { ["a.b"] = one, a = { b = one } })
  check.equal(checkpoint.read(path_for(ctx)), { good = true })
end

function cases.seeds_are_alike_on_all_ranks(ctx)
  local drawn, seen = seeds.draw(ctx.seed, 100), {}
  check.equal(ctx.comm:broadcast_value(drawn), drawn)
  for _, seed in ipairs(drawn) do
    assert(seed >> 32 == 0 and not seen[seed])
    seen[seed] = true
  end
  check.equal({ #drawn, seen[seeds.draw(ctx.seed + 1, 1)[1]] }, { 100 })
  check.equal(seeds.at(ctx.seed + 0.0, 2.0), drawn[2])
  check.fails("both integers", seeds.at, 0.5, 1)
end

function cases.vectors_and_biases_do_not_decay()
  local parameters = {}
  for name, shape in pairs { ["a.weight"] = { 2, 2 }, ["a.bias"] = { 2, 2 }, norm = { 2 }, frozen = { 2, 2 } } do
    parameters[#parameters + 1] = { name = name, value = tensor.zeros(shape), requires_grad = name ~= "frozen" }
  end
  local found = {}
  check.equal(#optim.weight_decay_groups({ { "a", tensor.zeros { 2 } } }, 1)[1].params, 1)
  check.equal(#optim.weight_decay_groups({ a = tensor.zeros { 2, 2 } }, 1)[2].params, 1)
  check.fails("takes model:named_parameters()", optim.weight_decay_groups, { 1 }, 1)
  for index, group in ipairs(optim.weight_decay_groups(parameters, 0.05)) do
    for _, parameter in ipairs(group.params) do
      found[parameter.name] = { index, group.weight_decay }
    end
  end
  check.equal(found, { ["a.weight"] = { 2, 0.05 }, ["a.bias"] = { 1, 0 }, norm = { 1, 0 } })
end

function cases.weights_that_differ_are_all_listed()
  local model = nn.sequential { nn.linear(2, 3) }
  local weights = { ["module.0.weight"] = tensor.ones { 2, 2 }, head = tensor.ones { 1 } }
  check.fails("missing 0.bias\n  extra head\n  misshapen 0.weight", model.load_state_dict, model, weights)
end

return check.job(cases)
