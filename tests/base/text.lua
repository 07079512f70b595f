local check = require "check"
local examples = require "examples"
local text = require "jobrun.internal.base.text"

local cases = {}

function cases.trim()
  examples.check(text.trim, {
    { " \ta b\n", gives = "a b" },
    { "a", gives = "a" },
    { " \n", gives = "" },
  })
end

function cases.escape_stray_bytes()
  examples.check(text.escape_stray_bytes, {
    { "café", gives = "café" },
    { "caf\xE9 é\xFF", gives = "caf\\xE9 é\\xFF" },
    { "\xE9", "\\\\", gives = "\\\\xE9" },
  })
end

function cases.excerpt()
  examples.check(text.excerpt, {
    { "a\nb\27[0m", gives = "a\\nb\\x1B[0m" },
    { "é", gives = "é" },
    { "\xE9", gives = "\\xE9" },
    { "abc", 3, gives = "abc" },
    { "abcd", 3, gives = "abc..." },
    { "abéd", 3, gives = "ab..." },
    { ("x"):rep(81), gives = ("x"):rep(80) .. "..." },
  })
end

function cases.quote()
  examples.check(text.quote, { { "a\nb", gives = "'a\\nb'" } })
end

function cases.shell_word()
  examples.check(text.shell_word, {
    { "runs/a-1.yaml", gives = "runs/a-1.yaml" },
    { "", gives = "''" },
    { "a b", gives = "'a b'" },
    { "$HOME", gives = "'$HOME'" },
    { "it's", gives = [['it'\''s']] },
  })
end

function cases.series()
  examples.check(text.series, {
    { {}, gives = "" },
    { { 1 }, gives = "1" },
    { { "a", "b" }, gives = "a and b" },
    { { "a", "b", "c" }, "or", gives = "a, b or c" },
    { { 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11 }, gives = "1, 2, 3, 4, 5, 6, 7, 8, 9, 10 and 11" },
    { { 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12 }, gives = "1, 2, 3, 4, 5, 6, 7, 8, 9, 10 and 2 more" },
  })
end

function cases.plurals()
  examples.check(text.count, {
    { 0, "node", gives = "0 nodes" },
    { 1, "node", gives = "1 node" },
    { 2, "node", gives = "2 nodes" },
  })
  examples.check(text.ranks, {
    { { 3 }, gives = "rank 3" },
    { { 0, 3 }, gives = "ranks 0 and 3" },
  })
end

function cases.times()
  examples.check(text.elapsed, {
    { 0.25, gives = "250 ms" },
    { 1, gives = "1.0 s" },
    { 60, gives = "1:00" },
  })
  examples.check(text.duration, {
    { 5, gives = "0:05" },
    { 3599.4, gives = "59:59" },
    { 3599.5, gives = "1:00:00" },
    { 90061, gives = "25:01:01" },
  })
end

function cases.has_curly_quotes()
  examples.check(text.has_curly_quotes, {
    { "“a”", gives = true },
    { "it’s", gives = true },
    { "'a' – b", gives = false },
  })
end

function cases.sorted_keys()
  examples.check(text.sorted_keys, { { { b = 1, c = false, a = 1 }, gives = { "a", "b", "c" } } })
end

function cases.columns()
  examples.check(text.columns, {
    { { { "a", "b" }, { "ccc", "dd" } }, gives = "a    b\nccc  dd\n" },
    { { { "éé", "b" }, { "c", "d" }, { "e" } }, "> ", gives = "> éé  b\n> c   d\n> e\n" },
    { {}, gives = "" },
  })
end

return check.job(cases)
