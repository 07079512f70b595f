local check = require "check"
local lazy = require "jobrun.internal.base.lazy"

local cases = {}

local function stand_in_for(name, module)
  package.preload[name] = function()
    return module
  end
  local stand_in = lazy(name)
  assert(package.loaded[name] == nil, name .. " was loaded before its first use")
  return stand_in
end

function cases.fields_are_the_modules_own()
  local module = { answer = 42 }
  local stand_in = stand_in_for("with_fields", module)
  check.equal(stand_in.answer, 42)
  module.answer = 43
  check.equal(stand_in.answer, 43)
  check.equal(stand_in.absent, nil)
end

function cases.a_function_gets_every_argument_and_gives_every_result()
  local swap = stand_in_for("a_function", function(a, b)
    return b, a
  end)
  check.equal({ swap(1, 2) }, { 2, 1 })
end

function cases.a_list_has_its_length()
  check.equal(#stand_in_for("a_list", { "a", "b" }), 2)
end

function cases.a_map_can_be_iterated()
  local copy = {}
  for key, value in pairs(stand_in_for("a_map", { a = 1, b = 2 })) do
    copy[key] = value
  end
  check.equal(copy, { a = 1, b = 2 })
end

function cases.a_missing_module_fails_at_its_first_use()
  local stand_in = lazy "no_such_module"
  check.fails("module 'no_such_module' not found", function()
    return stand_in.field
  end)
end

return check.job(cases)
