-- What passes between Lua and Python. tests/python/test_calls.py runs it with each interpreter.
local check = require "check"
local jobrun = require "jobrun"

local fails = check.fails

---@type jobrun.Python, any
local python, builtins

local function eval(source)
  return builtins.eval(source, {})
end

local function expect(value, repr)
  local found = builtins.repr(value)
  assert(found == repr, found)
end

local cases = {}

function cases.scalars_are_copied()
  for _, repr in ipairs { "1", "1.0", "-inf", "nan", "True", "False", "None", "'é\\x00'", "-9223372036854775808" } do
    expect(builtins.eval(repr, { inf = math.huge, nan = 0 / 0 }), repr)
  end
  assert(eval "None" == nil and eval "False" == false and math.type(eval "2.0") == "float")
  assert(eval "b'\\xff'" == "\xff" and builtins.str "\xff" == "\xff")
  assert(#eval "'x' * 3000000" == 3000000 and python.len(("x"):rep(3000000)) == 3000000)
end

function cases.containers_are_copied_and_keep_their_types()
  for _, repr in ipairs { "[]", "{}", "()", "(1, [None, (2,)])", "{'z': None, 'a': {1: 2}, (0, 1): 3}" } do
    expect(eval(repr), repr)
  end
  local list = eval "[1, None, range(2)]"
  assert(#list == 3 and list[2] == jobrun.null and list[3].stop == 2)
  assert(select("#", eval "1, 2") == 1 and eval("{'a': None}").a == nil)
  expect({ {}, jobrun.list(), { [0] = 1, a = 2 }, { jobrun.null } }, "[{}, [], {0: 1, 'a': 2}, [None]]")
end

function cases.a_copy_is_not_the_original_and_a_ref_is()
  local holder = eval "__import__('types').SimpleNamespace(items=[1])"
  holder.items[1] = 2
  expect(holder, "namespace(items=[1])")
  local items = python.ref(holder, "items")
  items.append(nil)
  python.setitem(items, 0, 3)
  expect(holder, "namespace(items=[3, None])")
  assert(python.getitem(items, -2) == 3 and python.len(items) == 2 and #items == 2)
  assert(items == python.ref(holder, "items") and items ~= holder and tostring(items) == "[3, None]")
  holder.items = nil
  expect(holder, "namespace(items=None)")
end

function cases.subclasses_and_huge_integers_stay_in_python()
  assert(eval("__import__('collections').OrderedDict(a=1)").pop "a" == 1)
  assert(eval("type('F', (float,), {})(2)").is_integer())
  expect(eval "2 ** 64 + 1", "18446744073709551617")
  assert(eval("{float('nan'): 1}").popitem()[2] == 1)
end

function cases.keywords_and_nil_arguments()
  local echo = eval "lambda *a, **k: repr((a, k))"
  assert(echo(nil, 1, nil) == "((None, 1, None), {})")
  assert(
    echo({ a = 1 }, python.kwargs { lr = 0.1, function_ = jobrun.null })
      == "(({'a': 1},), {'function_': None, 'lr': 0.1})"
  )
  assert(echo(python.kwargs {}) == "((), {})")
end

function cases.any_iterable_makes_a_loop()
  local items = {}
  for item in python.iter(eval "(item for item in (0, None, False, (1, 2)))") do
    table.insert(items, item)
  end
  expect(items, "[0, None, False, (1, 2)]")
end

function cases.an_exception_can_be_caught()
  fails(": ZeroDivisionError: division by zero\nTraceback", eval, "1 / 0")
  fails("ModuleNotFoundError: No module named 'absent' among the job's files, or in /", python.import, "absent.part")
  fails("AttributeError", function()
    return builtins.absent
  end)
  assert(eval "1 + 1" == 2)
end

function cases.mistakes_are_named()
  local cycle = {}
  cycle[1] = cycle
  fails("contains itself", builtins.len, cycle)
  fails("levels deep; python.ref leaves it in Python", eval, "(lambda l: l.append(l) or l)([])")
  fails("a function can't be passed to Python", builtins.len, print)
  fails("unhashable", builtins.len, { [{ 1 }] = 1 })
  fails("last argument", builtins.len, python.kwargs {}, 1)
  fails("values by name", python.kwargs, { 1 })
  fails("call it with a dot", python.import, python, "os")
  fails("python.iter", pairs, builtins)
  fails("python.ref", python.setitem, {}, 1, 1)
  fails("python.getitem", function()
    return builtins[1]
  end)
  local kept
  do
    local closing <close> = eval "object()"
    kept = closing
  end
  fails("the handle was closed", builtins.repr, kept)
end

local job = check.job(cases)
job.hooks.setup = function(ctx)
  python = ctx:python()
  builtins = python.import "builtins"
end
return job
