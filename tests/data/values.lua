local check = require "check"
local examples = require "examples"
local null = require("jobrun").null
local values = require "jobrun.internal.data.values"

local cases = {}

local EDGES = { true, false, null, "", "n", "{\0\xFF", 0, 0.0, -0.0, 0 / 0, math.huge, math.mininteger }

local function random_value(depth)
  local kind = math.random(depth > 0 and 6 or 4)
  if kind == 1 then
    return EDGES[math.random(#EDGES)]
  elseif kind == 2 then
    return math.random(0)
  elseif kind == 3 then
    return math.random() * 10.0 ^ math.random(-300, 300)
  elseif kind == 4 then
    return string.char(math.random(0, 255)):rep(math.random(0, 9))
  end
  local result = {}
  for index = 1, math.random(0, 5) do
    local keys = { index, "key" .. index, index + 0.5, index % 2 == 0 }
    result[keys[math.random(#keys)]] = random_value(depth - 1)
  end
  return result
end

local function nested(levels)
  local value = {}
  for _ = 2, levels do
    value = { value }
  end
  return value
end

function cases.random_values_come_back_the_same()
  for seed = 1, 500 do
    math.randomseed(seed)
    local value = random_value(4)
    local bytes = assert(values.encode(value))
    examples.same({ values.decode(bytes, 1) }, { value, #bytes + 1 }, "seed " .. seed)
  end
end

function cases.values_can_follow_each_other()
  local bytes = values.encode(nil) .. values.encode { 7 }
  local first, after = values.decode(bytes, 1)
  examples.same(first, nil, "the first")
  examples.same(values.decode(bytes, after), { 7 }, "the second")
end

function cases.what_is_not_plain_data_is_refused()
  local cycle, doubling = {}, {}
  cycle.self = cycle
  for _ = 1, 40 do
    doubling = { doubling, doubling }
  end
  local too_deep = "the value contains itself, or is nested more than 200 levels deep"
  for _, row in ipairs {
    { { print }, "a function is not plain data" },
    { { [print] = 1 }, "a function is not plain data" },
    { io.stdout, "a userdata is not plain data; tensors have their own collectives" },
    { cycle, too_deep },
    { nested(201), too_deep },
    {
      doubling,
      "a table is copied each time it occurs, and here the copies would add more than the limit of 100000000 items",
    },
  } do
    examples.same({ values.encode(row[1]) }, { nil, row[2] }, "the refusal")
  end
  assert(values.encode(nested(200)))
end

return check.job(cases)
