-- What a call would ignore, to a wrong result, is refused. A spare argument that does no harm passes.
local check = require "check"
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
  check.equal(loose.randperm(3, 1, "cpu", "int64"):sum(), 3)
end

return check.job(cases)
