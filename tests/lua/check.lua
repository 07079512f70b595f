-- Assertions for the suites that run on ranks.
local check = {}

check.DTYPES = { "float32", "float64", "float16", "bfloat16", "int8", "uint8", "int32", "int64" }

local function differs(actual, expected, tolerance)
  if type(actual) == "table" and type(expected) == "table" then
    for _, side in ipairs { actual, expected } do
      for key in pairs(side) do
        local problem = actual[key] ~= expected[key] and differs(actual[key], expected[key], tolerance)
        if problem then
          return ("[%s]%s"):format(key, problem)
        end
      end
    end
    return nil
  end
  local is_near = tolerance and math.type(actual) and math.type(expected) and math.abs(actual - expected) <= tolerance
  if actual == expected or is_near then
    return nil
  end
  return (": %s, expected %s"):format(actual, expected)
end

function check.equal(actual, expected, label, tolerance)
  local problem = differs(actual, expected, tolerance)
  if problem then
    error((label or "value") .. problem, 2)
  end
end

function check.fails(pattern, work, ...)
  local ok, message = pcall(work, ...)
  if ok or not tostring(message):find(pattern, 1, true) then
    error(("expected an error with '%s', got: %s"):format(pattern, ok and "none" or message), 2)
  end
end

-- A job that runs every case in the order of their names, and says how many passed.
function check.job(cases)
  local names = {}
  for name in pairs(cases) do
    names[#names + 1] = name
  end
  table.sort(names)
  local function run(ctx)
    for _, name in ipairs(names) do
      cases[name](ctx)
    end
    print(("%d passed"):format(#names))
  end
  return { seed = 1, hooks = { run = run } }
end

return check
