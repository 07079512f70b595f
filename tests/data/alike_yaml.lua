local alike_yaml = require "jobrun.internal.data.alike_yaml"
local check = require "check"
local user_error = require "jobrun.internal.base.user_error"
local yaml_reader = require "jobrun.internal.data.yaml_reader"
local yaml_writer = require "jobrun.internal.data.yaml_writer"

local cases = {}

-- stylua: ignore
local LINES = {
  "a: 1", "b: x", "c:", "d:", "a:", "on:", "e: [1,", "f]", 'g: "open', 'h: shut"', "i: |", "j: >+", "- k: 1", "- 2", "word", "",
  "l: &x 1", "m: *x", "<<: {a: 5}", "# note", "---", "...", '"n o": 1', "? p", ": q", "r: !!str", "s: {t: 1,", "u: 2}",
}

local function outcome(read, ...)
  local node, problem = user_error.catch(read, ...)
  return node and yaml_writer.inline(node) or problem
end

function cases.any_text_reads_as_it_does_alone()
  local read = alike_yaml.reader()
  math.randomseed(1)
  for _ = 1, 3000 do
    local lines, depth = {}, 0
    for index = 1, math.random(6) do
      local line = LINES[math.random(math.random(2) == 1 and 5 or #LINES)]
      lines[index] = (" "):rep(depth) .. line .. "\n"
      depth = line:find ":$" and depth + 2 or ({ depth, depth, depth, 0, 1, depth + 2 })[math.random(6)]
    end
    local content = table.concat(lines)
    local alone = outcome(yaml_reader.read, content, { name = "f", layer = 0, is_data = true }, function() end)
    check.equal(outcome(read, content, "f"), alone, content)
  end
end

function cases.what_is_spelled_alike_is_shared()
  local read = alike_yaml.reader()
  local first, second = read("# one\na:\n  b: [1]\n  c: 1\n", "f"), read("# two\na:\n  b: [1]\n  c: 2\n", "g")
  assert(first.fields.a.fields.b == second.fields.a.fields.b)
  check.equal(second.fields.a.fields.c.value, 2)
end

return check.job(cases)
