-- What is fuzzed, chosen by FUZZ_TARGET. An input may be refused; any other error is a fault.
local plain = require "jobrun.internal.data.plain"
local messages = require "jobrun.internal.wire.messages"
local user_error = require "jobrun.internal.base.user_error"
local tensor = require "jobrun.tensor"

local function touch_tensors(value, seen)
  if tensor.is_tensor(value) then
    value:sum()
  elseif type(value) == "table" and not seen[value] then
    seen[value] = true
    for _, item in pairs(value) do
      touch_tensors(item, seen)
    end
  end
end

local function read_checkpoint(bytes)
  touch_tensors(require("jobrun.checkpoint").decode(tensor.from_bytes(bytes, "uint8")), {})
end

local function resolve(words, text)
  -- Patterns stay in the fuzzer's own folder.
  if (table.concat(words) .. text):find("[/~]") or not utf8.len(text) then
    return
  end
  local request = require("jobrun.internal.cli.arguments").parse("show", { "job.yaml", table.unpack(words) })
  local job = { text = text, lr = 0.1, flag = false, train = { sizes = { 1, 2 }, name = "a${lr}" } }
  job.options = { size = require("jobrun.option").pair { default = 3 } }
  request.root = plain.to_node(job, { source = { name = "job", layer = 1 }, has_templates = true, report = error })
  local runs = require("jobrun.internal.plan").runs(require("jobrun.internal.config.description").read(request))
  require("jobrun.internal.data.yaml_writer").encode(runs[1].tree)
end

local targets = {}

local state = { a = { tensor.ones { 2 }, "\xff", math.huge }, [true] = tensor.zeros({ 1, 2 }, "int8") }
local pieces = require("jobrun.internal.checkpoint.safetensors").encode(state)
targets.safetensors =
  { run = read_checkpoint, seeds = { pieces[1]:tobytes() .. pieces[2]:tobytes() .. pieces[3]:tobytes() } }
targets.torch = { run = read_checkpoint }

targets.templates = {
  seeds = {
    "${train.sizes.1}",
    "a${env:NO,${lr}}\\${b}",
    "${eval:max(lr * 2, #train.sizes)}${now:%Y}",
    "${latest:*}${run:dir}",
  },
  run = function(bytes)
    resolve({ "+other=${text}" }, bytes)
  end,
}

targets.overrides = {
  seeds = {
    "lr=1e-3\n--flag\n--train.sizes.2\n4",
    "+a.b = [1, {c: 'd'}]\nsize_h=2\n-n\n2",
    "--sweep\nsize=[1,2x3]\n--env\nA=1\n--\nx",
  },
  run = function(bytes)
    local words = {}
    for word in bytes:gmatch("[^\n%z]+") do
      words[#words + 1] = word
    end
    resolve(words, "")
  end,
}

local function example_of(field)
  if type(field) == "string" then
    return ({ string = "text", boolean = true, number = 0.5 })[field:match("%a+")] or 1
  end
  if field.one_of then
    return (next(field.one_of))
  elseif field.list or field.by_rank then
    return { example_of(field.list or field.by_rank) }
  end
  local value = {}
  for key, item in pairs(field.maybe or field) do
    value[key] = example_of(item)
  end
  return value
end

-- The bytes come from a stand-in for the socket, in two reads, to each kind of reader.
local net, loop, link =
  require "jobrun.internal.c.net", require "jobrun.internal.loop", require "jobrun.internal.wire.link"
targets.wire = { seeds = {} }
-- Its messages are lines of JSON, not frames.
messages.readers.inspector = nil
for reader, kinds in pairs(messages.readers) do
  for kind, fields in pairs(kinds) do
    local message = example_of(fields)
    message.kind = kind
    assert(messages.is_declared(reader, message), kind)
    table.insert(targets.wire.seeds, link.frame(message))
  end
end
function targets.wire.run(bytes)
  loop.watch, loop.close = function() end, function() end
  for reader in pairs(messages.readers) do
    local connection = link.new(0, reader)
    connection.on_message = link.frame
    for _, piece in ipairs { bytes:sub(1, #bytes // 3), bytes:sub(#bytes // 3 + 1) } do
      net.read = function()
        return piece
      end
      connection:receive()
    end
  end
end

local target = targets[os.getenv("FUZZ_TARGET")]
for number, seed in ipairs(os.getenv("FUZZ_SEED_FOLDER") and target.seeds or {}) do
  assert(io.open(os.getenv("FUZZ_SEED_FOLDER") .. "/seed" .. number, "wb")):write(seed):close()
end
return function(bytes)
  user_error.catch(target.run, bytes)
end
