-- Whatever a binding is given, it answers or raises a message. It never crashes.
local check = require "check"
local nn = require "jobrun.nn"
local tensor = require "jobrun.tensor"

local cases = {}

function cases.messages_name_the_cause(ctx)
  local t, comm = tensor.zeros { 2, 3 }, ctx.comm
  check.fails("unknown dtype 'float'", tensor.zeros, { 2 }, "float")
  check.fails("negative", tensor.zeros, { -1 })
  check.fails("too large", tensor.zeros, { 1 << 40, 1 << 40 })
  check.fails("out of memory", tensor.zeros, { 1 << 44 })
  check.fails("must have 2 items", tensor.from, { { 1, 2 }, { 3 } })
  check.fails("from -128 to 127", tensor.from, { 128 }, "int8")
  check.fails("index 7 is out of range", t.get, t, 7)
  check.fails("called with a colon", t.fill, 1)
  check.fails("does not fit", t.view, t, { 4 })
  check.fails("cannot multiply [2, 3] by [2, 3]", tensor.matmul, t, t)
  check.fails("unknown field 'transpose'", tensor.matmul, t, t, { transpose = true })
  check.fails("larger than the 2x3 image", tensor.unfold, t:view { 1, 1, 2, 3 }, { kernel_size = 3 })
  check.fails("label", tensor.cross_entropy, t, tensor.from({ 0, 3 }, "int64"))
  check.fails("unknown operation 'mean'", comm.allreduce, comm, t, "mean")
  check.fails("the root is 5", comm.broadcast, comm, t, 5)
  check.fails("the output needs 6", comm.allgather, comm, tensor.zeros { 5 }, t)
  check.fails("called with a colon", comm.barrier)
  check.fails("a function is not plain data", comm.allgather_value, comm, { print })
  check.fails("call it with a colon", ctx.print, "text")
  check.fails("expected a list of results", ctx.save_result, ctx, { a = 1 })
  check.fails("item 1: f cannot be written as JSON", ctx.save_result, ctx, { { f = print } })
  check.fails("unknown option 'strides'", nn.conv2d, 1, 1, { kernel_size = 3, strides = 2 })
  check.fails("expected a tensor of shape [N, 4]", nn.linear(4, 1).forward, nn.linear(4, 1), t)
  check.equal(tensor.from_gzip "absent.gz", nil)
end

local function pool(ctx)
  local looped = {}
  looped[1] = looped
  local values = {
    ctx.comm,
    io.stdout,
    print,
    true,
    false,
    looped,
    {},
    { 2, 3 },
    { 0 },
    { -1, 2 },
    { { 1 }, 2 },
    { 1 << 31, 0, 1 << 15 },
  }
  for _, value in ipairs {
    "",
    "sum",
    "avg",
    "int8",
    "float16",
    "cpu",
    "cuda:9",
    "a\0b",
    0,
    1,
    2,
    -1,
    0.5,
    0 / 0,
    math.huge,
    math.maxinteger,
    math.mininteger,
  } do
    values[#values + 1] = value
  end
  local tensors = {}
  for _, dtype in ipairs { "float32", "float64", "bfloat16", "int64", "uint8" } do
    for _, shape in ipairs { {}, { 0 }, { 2 }, { 2, 2 }, { 2, 0 }, { 0, 2 }, { 1, 4, 1 }, { 1, 1, 2, 2 }, { 0, 1, 2, 2 } } do
      tensors[#tensors + 1] = tensor.ones(shape, dtype, ctx.device)
    end
  end
  for _ = 1, 30 do
    local out = tensors[math.random(#tensors)]
    values[#values + 1] =
      { kernel_size = math.random(0, 3), padding = math.random(-1, 2), out = math.random(2) == 1 and out or nil }
    values[#values + 1] = { kernel_size = math.random(2), output_size = math.random(0, 3) }
    values[#values + 1] = { out = out, accumulate = true, transpose_a = math.random(2) == 1 }
  end
  values[#values + 1] = { lr = 1, beta1 = 1, beta2 = 0, eps = 0, weight_decay = 0, step = 1 }
  return values, tensors
end

function cases.random_arguments_never_crash(ctx)
  local values, tensors = pool(ctx)
  local function any()
    local from = math.random(2) == 1 and values or tensors
    return from[math.random(#from + 1)]
  end
  local answered = 0
  for _, owner in ipairs { tensor, getmetatable(tensors[1]).__index, getmetatable(ctx.comm).__index } do
    for _, name in ipairs(require("jobrun.internal.base.text").sorted_keys(owner)) do
      for _ = 1, 3000 do
        local first = owner.barrier and math.random(10) > 1 and ctx.comm or any()
        local ok, message =
          pcall(owner[name], first, table.unpack({ any(), any(), any(), any() }, 1, math.random(0, 4)))
        assert(ok or type(message) == "string" and #message > 0, name)
        if ok then
          answered = answered + 1
        end
      end
    end
  end
  assert(answered > 10000, "too few calls got past the checks to mean anything")
end

return check.job(cases)
