local check = require "check"
local jansson = require "jobrun.internal.c.json"

local cases = {}

-- stylua: ignore
local PIECES = { '{"a1": ', '{"a2": ', '"', '\\"', "1", "-2.5e-7", "true", ", ", "}", ("1,"):rep(200) }

local function shape_of(line)
  local kept, in_string = {}, false
  for piece in line:gmatch "\\?." do
    in_string = in_string ~= (piece == '"')
    if in_string or not piece:find "^[%d.e-]$" then
      table.insert(kept, piece)
    end
  end
  return table.concat(kept)
end

function cases.lines_have_one_shape_if_they_differ_only_in_numbers()
  math.randomseed(1)
  for _ = 1, 100 do
    local block, pieces, expected, numbers = "", { "", "", "", "" }, {}, {}
    for _ = 1, 20 do
      pieces[math.random(#pieces)] = PIECES[math.random(#PIECES)]
      local line = table.concat(pieces)
      local shape = shape_of(line)
      numbers[shape] = numbers[shape] or #expected + 1
      expected[numbers[shape]] = #block + 1
      block = block .. line .. "\n"
    end
    check.equal(jansson.last_of_each_shape(block), expected, block)
    check.equal(jansson.last_of_each_shape(block:sub(1, -2)), expected, block)
  end
end

return check.job(cases)
