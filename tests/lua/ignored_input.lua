-- What a call would ignore, to a wrong result, is refused. A spare argument that does no harm passes.
local check = require "check"
local checkpoint = require "jobrun.checkpoint"
local files = require "jobrun.files"
local nn = require "jobrun.nn"
local optim = require "jobrun.optim"
local sampler = require "jobrun.sampler"
local tensor = require "jobrun.tensor"

local cases = {}

---@param names table What the code may use.
---@param rows string[][] Code, and a part of its error.
local function refuses(names, rows)
  for _, row in ipairs(rows) do
    local ok, message = pcall(assert(load(row[1], "=call", "t", setmetatable(names, { __index = _G }))))
    assert(not ok and message:find(row[2], 1, true), ("%s: %s"):format(row[1], ok and "no error" or message))
  end
end

function cases.tensors_refuse_what_they_would_ignore()
  local t = tensor.ones { 2, 3 }
  refuses({ tensor = tensor, t = t, u = t:clone(), labels = tensor.zeros({ 2 }, "int64") }, {
    { "t:set(2, 1, 99)", "one flat position" },
    { "t:view { 1, 2, 3 }:set(1, 2, 1, 99)", "one flat position" },
    { "print(t:set(2, 1, math.abs(99)))", "one flat position" },
    { "return t:set(2, 1, 99)", "one flat position" },
    { "assert(pcall(t.set, t, 2, 1, 99))", "one flat position" },
    { "t:add_(2, { alpha = 3 })", "works in place" },
    { "t:add(u, u, 0.5)", "no factor" },
    { "t:fill(1, { x = 1 })", "takes no table" },
    { "t:sum(1, nil, true)", "keepdim" },
    { "t:rows(1, 1, 2)", "no step" },
    { "t:get(2, 1)", "one flat position" },
    { "t:view(-1, 3)", "in one list" },
    { "t:shape(1)", "takes no dimension" },
    { "t:numel(1)", "takes no dimension" },
    { "t:add_(u, 0.5)", "works in place" },
    { "t:add_(0.5, u)", "works in place" },
    { "t:add_(u, { alpha = 2 })", "works in place" },
    { "t:exp_(u)", "works in place" },
    { "t:log_(2)", "works in place" },
    { "t:add(u, nil, { alpha = 2 })", "takes no table" },
    { "t:sum(nil, u)", "without a dimension" },
    { "t:sum(1, nil, { keepdim = true })", "takes no table" },
    { "t:mean(nil, u)", "over all elements" },
    { "t:clone(u)", "takes no `out`" },
    { "t:clone 'cuda'", "takes no dtype or device" },
    { "t:tobytes 'float16'", "takes no dtype or device" },
    { "t:to('int8', 'float32')", "one dtype" },
    { "t:uniform_(-1, 1)", "(seed, low, high)" },
    { "tensor.zeros { 2, dtype = 'int64' }", "the key 'dtype'" },
    { "tensor.from { [0] = 1, 2, 3 }", "the key '0'" },
    { "tensor.from { { 1 }, { 2, [5] = 3 } }", "the key '5'" },
    { "tensor.from_bytes('abcd', 'uint8', 'cpu', { 2, 2 })", "takes no table" },
    { "tensor.from_gzip('a.gz', 'float32')", "takes no dtype or device" },
    { "tensor.randperm(3, 1, 'int32')", "takes no dtype or device" },
    { "tensor.matmul(t, u, { transpose_b = true }, u)", "goes in the table" },
    { "tensor.unfold(t:view { 1, 1, 2, 3 }, { kernel_size = { 1, 1, stride = 2 } })", "the key 'stride'" },
    { "tensor.cross_entropy(t, labels, nil, { reduction = 'sum' })", "plain mean" },
  })
  check.equal(t:totable(), { 1, 1, 1, 1, 1, 1 })
end

function cases.tensors_take_spare_arguments_that_do_no_harm()
  ---@type any, any
  local loose, t = tensor, tensor.zeros { 2, 2 }
  check.equal(loose.from_gzip(("absent"):gsub("$", ".gz")), nil)
  check.equal(loose.zeros({ 2 }):set(1, ("B"):unpack "\7"):totable(), { 7, 0 })
  check.equal(t:fill(math.modf(2.5)):set(1, ("f"):unpack(("f"):pack(0.5))):totable(), { 0.5, 2, 2, 2 })
  check.equal(t:copy_(assert(tensor.ones { 4 }, "a message")):add_(t, t):mul_(math.modf(2.5)):sum(), 16)
  local total = loose.zeros({ 1 }):add_(tensor.cross_entropy(t, tensor.zeros({ 2 }, "int64")))
  check.equal(total:get(1), math.log(2), "loss", 1e-6)
  check.equal(loose.zeros(table.pack(2, 3)):shape(), { 2, 3 })
  check.equal(t:set(3, string.unpack("<f", string.pack("<f", 2))):get(3), 2)
  check.equal(t:set(3, string.unpack("B", "\200")):get(3), 200)
  check.equal(t:set(1, math.modf(7.5)):get(string.unpack("<i4", "\1\0\0\0")), 7)
  check.equal(t:view(string.unpack("B", "\4")):shape(), { 4 })
  local function grad_and_loss()
    return tensor.ones { 1 }, 0.5, { accuracy = 1 }
  end
  check.equal(loose.zeros({ 1 }):add_(grad_and_loss()):get(1), 1)
  check.equal(loose.randperm(3, 1, "cpu", "int64"):sum(), 3)
end

function cases.the_training_kit_refuses_what_it_would_ignore(ctx)
  local a = nn.linear(2, 2)
  local names = { ctx = ctx, nn = nn, optim = optim, sampler = sampler, a = a, p = a:named_parameters() }
  names.option, names.progress = require "jobrun.option", require "jobrun.progress"
  refuses(names, {
    { "nn.linear(2, 3, nil, false)", "three arguments" },
    { "nn.linear(2, 3, { bias = 0 })", "true or false" },
    { "nn.conv2d(1, 1, { kernel_size = 3 }, 2)", "three arguments" },
    { "nn.conv2d(1, 1, { kernel_size = { 3, 3, stride = 2 } })", "{ height, width }" },
    { "nn.conv2d(1, 1, { kernel_size = 1 }):output_size { 3, 28, 28 }", "{ height, width }" },
    { "a:named_parameters 'enc.'", "no prefix" },
    { "nn.sequential({ a }):state_dict { prefix = 'enc.' }", "no prefix" },
    { "a:backward(a.weight.grad, { wants_input = false })", "backward takes no options" },
    { "nn.sequential({ a }):backward(a.weight.grad, { retain = true })", "backward takes no options" },
    { "nn.relu(0.1)", "would ignore 0.1" },
    { "nn.relu { negative_slope = 0.1 }", "negative_slope" },
    { "nn.flatten(2)", "would ignore 2" },
    { "nn.sequential { first = a }", "'first' would be left out" },
    { "nn.sequential { a, nil, a }", "'3' would be left out" },
    { "nn.sequential({ a }, a)", "no further table" },
    { "nn.sequential { forward = print, backward = print }", "a list of layers" },
    { "a:load_state_dict(a:state_dict(), { prefix = 'x' })", "unknown option 'prefix'" },
    { "nn.data_parallel(a, ctx.comm, { average = false })", "no further table" },
    { "nn.data_parallel(a, ctx.comm):average_gradients(-1)", "from 0" },
    { "optim.adamw { { params = p }, lr = 0.1 }", "'lr' would be ignored" },
    { "optim.adamw { { params = p[1] } }", "would be ignored" },
    { "optim.adamw { p[1], nil, p[2] }", "'3' would be ignored" },
    { "optim.adamw({ p[1] }, { params = p })", "belongs in a group" },
    { "optim.adamw(p, nil, { lr = 1 })", "no further table" },
    { "optim.adamw(p):step(print)", "no closure" },
    { "optim.weight_decay_groups(p, 0.1, { 'weight' })", "no further table" },
    { "optim.weight_decay_groups({ p[1], more = p[2] }, 0.1)", "takes model:named_parameters()" },
    { "optim.step_lr(optim.adamw(p), { step_size = 1, gama = 0.5 })", "unknown option 'gama'" },
    { "optim.step_lr(optim.adamw(p), { step_size = 1 }, 0.5)", "gamma = X" },
    { "sampler.training(ctx, { size = 3, batch_size = 2, drop_last = 0 })", "true or false" },
    { "sampler.training(ctx, { size = 8, batch_size = 2 }):epoch(1, 0.5)", "an integer from 0" },
    { "sampler.evaluation(ctx, { size = 3, batch_size = 2 }, { shuffle = true })", "no further table" },
    { "progress.bar(ctx, 9):step(3)", "counts one step" },
    { "option.choice({ 'a', 'b' }, { default = 'a' })", "one table" },
    { "option.list { type = 'integer' }", "is `of`" },
    { "option.choice { 'a', choices = { 'b' } }", "not both" },
    { "ctx:save_result({}, nil, 'result', 'image_id')", "nothing after the name" },
    { "ctx:log_metrics(1, { a = 1 }, { b = 2 })", "no further table" },
    { "ctx:should_stop(true)", "no vote" },
    { "assert(pcall(ctx.log_metrics, ctx, 1, { a = 1 }, { b = 2 }))", "no further table" },
    { "ctx:log_metrics(1, { a = 1 }, nil, assert({ b = 2 }, 3))", "no further table" },
    { "print(require('jobrun.files').read('folder', ('a.txt'):lower()))", "expected one path" },
    { "ctx.comm:allreduce(a.weight.grad, 'sum', { async = true })", "would ignore the table" },
    { "ctx.comm:allreduce(1, nil, 'max')", "would ignore the string" },
    { "ctx.comm:allgather_value(1, { group = ctx.comm })", "would ignore the table" },
  })
end

---@param value any
---@return any value, table more
local function with_table(value)
  return value, { seconds = 1 }
end

---@param ctx jobrun.Context
local function pass_further_results_to_files(ctx)
  local path = ("%s/spare%d.json"):format(ctx.dir, ctx.rank)
  assert(io.open(path, "w")):write("[7]"):close()
  for _, more in ipairs { { seconds = 1 }, "other/file.txt" } do
    check.equal(files.read(assert(path, more)), "[7]")
    check.equal(files.kind(assert(path, more)), "file")
    check.equal(files.glob(assert(path, more)), { path })
    check.equal(files.one(assert(path, more)), path)
    check.equal(files.latest(assert(path, more)), path)
    check.equal(files.load(assert(path, more)), { 7 })
  end
  checkpoint.write(path, with_table { step = 3 })
  check.equal(checkpoint.read(with_table(path)), { step = 3 })
  checkpoint.series(ctx):save(1, {}, with_table { own = 1 })
end

---@param comm any
local function pass_further_results_to_collectives(comm)
  local t, all = tensor.ones { 1 }, tensor.zeros { 2 }
  check.equal(comm:allreduce(t, with_table "sum"):get(1), 2)
  check.equal(comm:allreduce(comm.rank, with_table "max"), 1)
  check.equal(comm:allgather(all, assert(t, t)):totable(), { 2, 2 })
  check.equal(comm:broadcast_value(comm.rank, with_table(1)), 1)
  check.equal(comm:allgather_value(with_table(comm.rank)), { 0, 1 })
  check.equal(comm:split(0, with_table(0)).size, 2)
  check.equal(comm:allreduce(1, nil, "sum"), 2)
  check.equal(comm:broadcast_value(comm.rank, nil, 0), 0)
  if comm.rank == 0 then
    comm:send(t:fill(5), 1, 7)
  else
    comm:recv(t, 0, 7)
  end
  check.equal(t:get(1), 5)
end

function cases.the_training_kit_takes_spare_arguments_that_do_no_harm(ctx)
  nn.sequential(
    table.pack(nn.relu(true), nn.relu { device = ctx.device }, nn.flatten(1, -1), nn.linear(1, 1, { bias = 1 }))
  )
  local head = nn.linear(1, 1)
  nn.sequential { nn.sequential { head }, head = head, note = { width = 1 } }
  optim.step_lr(optim.adamw(head:named_parameters()), { name = "step", step_size = 2 })
  ctx:save_result({}, nil, ("a b"):gsub(" ", "_"))
  require("jobrun.progress").bar(ctx, 1, ("a b"):gsub(" ", "_"))
  check.equal(require("jobrun.datasets.idx").read(("absent"):gsub("$", ".gz")), nil)
  ctx:log_metrics(1, with_table { loss = 0.5 })
  assert(pcall(ctx.log_metrics, ctx, 2, with_table { loss = 0.5 }))
  check.equal(nn.linear(1, 1, with_table { bias = false }).bias, nil)
  optim.step_lr(optim.adamw(head:named_parameters(), with_table { lr = 1 }), with_table { step_size = 2 })
  sampler.training(ctx, with_table { size = 4, batch_size = 2 })
  check.equal(require("jobrun.option").integer(with_table { default = 1 }).default, 1)
  pass_further_results_to_files(ctx)
  pass_further_results_to_collectives(ctx.comm)
end

function cases.a_replaced_gradient_and_fractions_of_items_are_averaged(ctx)
  local model = nn.linear(1, 1)
  local parallel = nn.data_parallel(model, ctx.comm)
  model.weight.grad = tensor.from { { ctx.rank } }
  check.equal(parallel:average_gradients(0.25, ctx.rank), 0.5)
  check.equal(model.weight.grad:get(1), 0.5)
end

return check.job(cases)
