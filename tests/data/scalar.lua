local check = require "check"
local examples = require "examples"
local scalar = require "jobrun.internal.data.scalar"

local cases = {}

function cases.words_have_three_spellings()
  examples.check(scalar.parse, {
    { "", gives = scalar.null },
    { "~", gives = scalar.null },
    { "Null", gives = scalar.null },
    { "true", gives = true },
    { "Yes", gives = true },
    { "ON", gives = true },
    { "false", gives = false },
    { "No", gives = false },
    { "OFF", gives = false },
    { ".inf", gives = math.huge },
    { "-.Inf", gives = -math.huge },
    { ".NaN", gives = 0 / 0 },
    { ".Nan", gives = ".Nan" },
    { "tRUE", gives = "tRUE" },
    { "y", gives = "y" },
  })
end

function cases.integers_have_bases_and_separators()
  examples.check(scalar.parse, {
    { "0", gives = 0 },
    { "+12", gives = 12 },
    { "-1_000", gives = -1000 },
    { "0xfF", gives = 255 },
    { "0o17", gives = 15 },
    { "-0b101", gives = -5 },
    { "0o8", gives = "0o8" },
    { "007", gives = "007" },
  })
end

function cases.integers_never_wrap()
  examples.check(scalar.integer, {
    { "9223372036854775807", gives = math.maxinteger },
    { "-9223372036854775808", gives = math.mininteger },
    { "0x7fffffffffffffff", gives = math.maxinteger },
    { "9223372036854775808", gives = nil },
    { "-9223372036854775809", gives = nil },
    { "0xffffffffffffffff", gives = nil },
    { "0x10000000000000001", gives = nil },
  })
end

function cases.floats_need_a_point_or_an_exponent()
  examples.check(scalar.parse, {
    { "1.0", gives = 1.0 },
    { "1.", gives = 1.0 },
    { "-.5", gives = -0.5 },
    { "1e3", gives = 1000.0 },
    { "1_0.5E-1", gives = 1.05 },
    { "1.2.3", gives = "1.2.3" },
    { "1e", gives = "1e" },
    { "1,5", gives = "1,5" },
    { "12:30", gives = "12:30" },
    { ".", gives = "." },
  })
end

function cases.numbers_are_written_in_their_shortest_form()
  examples.check(scalar.format_number, {
    { 3, gives = "3" },
    { math.mininteger, gives = "-9223372036854775808" },
    { 3.0, gives = "3.0" },
    { 0.1, gives = "0.1" },
    { 1 / 3, gives = "0.3333333333333333" },
    { 0.1 + 0.2, gives = "0.30000000000000004" },
    { 1e100, gives = "1e+100" },
    { math.huge, gives = "inf" },
    { -math.huge, gives = "-inf" },
    { 0 / 0, gives = "nan" },
  })
end

function cases.null_cannot_be_changed()
  check.fails("jobrun.null cannot be changed", function()
    scalar.null.key = 1
  end)
end

return check.job(cases)
