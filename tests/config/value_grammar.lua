local check = require "check"
local examples = require "examples"
local null = require("jobrun").null
local value_grammar = require "jobrun.internal.config.value_grammar"

local cases = {}

local function plain(written)
  if written.word then
    return value_grammar.scalar(written)
  end
  local result = {}
  for key, child in pairs(written.items or written.fields) do
    result[key] = plain(child)
  end
  return result
end

local function parsed(source)
  local values, problem = value_grammar.parse(source)
  return problem or plain { items = values }
end

function cases.words_have_types()
  examples.check(parsed, {
    { "1, -2,1_000, 1.,.5, 1e3", gives = { 1, -2, 1000, 1.0, 0.5, 1000.0 } },
    { "NULL,True,false,-inf", gives = { null, true, false, -math.huge } },
    { "yes,007,0x10,1_,1.2.3,~,'1'", gives = { "yes", "007", "0x10", "1_", "1.2.3", "~", "1" } },
    { "", gives = {} },
    { "a,", gives = { "a", "" } },
    { "99999999999999999999", gives = {} },
  })
end

function cases.quotes_and_backslashes_protect()
  examples.check(parsed, {
    { [[ a b , 'c, d' ]], gives = { "a b", "c, d" } },
    { [[a\,b\ ,c\d]], gives = { "a,b ", [[c\d]] } },
    { [['it\'s', "a\\", 'a\\b']], gives = { "it's", [[a\]], [[a\\b]] } },
  })
end

function cases.lists_and_maps_nest()
  examples.check(parsed, {
    { "[], {}, [1, [a]], {a: {b:c:d}}", gives = { {}, {}, { 1, { "a" } }, { a = { b = "c:d" } } } },
  })
end

function cases.what_is_malformed_is_named()
  examples.check(parsed, {
    { "[1", gives = "a ] is missing" },
    { "'a", gives = "a ' is never closed" },
    { "a]", gives = "unexpected ']'; quote text that has brackets or quotes in it" },
    { "{a}", gives = "a map is written {key: value}, with no quotes around its keys" },
    { ("["):rep(200), gives = "it is nested more than 100 levels deep, which is the limit" },
  })
end

return check.job(cases)
