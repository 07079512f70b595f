-- Checks a function against a table of examples. Unlike check.equal, it tells 1 from 1.0 and null from {},
-- and takes NaN for equal to itself.
local null = require("jobrun").null

local examples = {}

---Text that is equal only for equal values.
local function describe(value)
  if type(value) == "string" then
    return ("%q"):format(value)
  elseif value ~= value then
    return "nan"
  elseif math.type(value) == "float" then
    return ("%.17g (float)"):format(value)
  elseif type(value) ~= "table" or value == null then
    return tostring(value)
  end
  local entries = {}
  for key, item in pairs(value) do
    entries[#entries + 1] = ("[%s] = %s"):format(describe(key), describe(item))
  end
  table.sort(entries)
  return "{" .. table.concat(entries, ", ") .. "}"
end

function examples.same(actual, expected, label)
  if describe(actual) ~= describe(expected) then
    error(("%s: got %s, expected %s"):format(label, describe(actual), describe(expected)), 2)
  end
end

---Each row lists the arguments, and has the first result as `gives`.
function examples.check(work, rows)
  for _, row in ipairs(rows) do
    local arguments = { table.unpack(row) }
    examples.same(work(table.unpack(arguments)), row.gives, describe(arguments))
  end
end

return examples
