local check = require "check"
local examples = require "examples"
local template_parser = require "jobrun.internal.config.template_parser"

local cases = {}

local function template(kind, ...)
  return { kind = kind, parts = { ... }, is_quoted = false }
end

local function reference(...)
  return template(nil, ...)
end

function cases.text_stays_text()
  examples.check(template_parser.parse, {
    { "", gives = {} },
    { "$5 {a} }", gives = { "$5 {a} }" } },
    { [[C:\dir]], gives = { [[C:\dir]] } },
    { [[a \${b} c]], gives = { "a ${b} c" } },
  })
end

function cases.templates_have_kinds_and_nest()
  examples.check(template_parser.parse, {
    { "${a.b}", gives = { reference "a.b" } },
    { "x${a}${b}y", gives = { "x", reference "a", reference "b", "y" } },
    { "${ env:HOME}", gives = { template("env", "HOME") } },
    { "${now:%H:%M}", gives = { template("now", "%H:%M") } },
    { "${glob:${dir}/*.{a,b}}", gives = { template("glob", reference "dir", "/*.{a,b}") } },
    { [[${env:\${a}}]], gives = { template("env", "${a}") } },
  })
end

function cases.only_eval_follows_quotes()
  examples.check(template_parser.parse, {
    { "${eval:'}'}", gives = { template("eval", "'}'") } },
    { [[${eval:"'\"}"}]], gives = { template("eval", [["'\"}"]]) } },
    { "${eval:#{1}}", gives = { template("eval", "#{1}") } },
    { "${eval:'${a}'}", gives = { template("eval", "'", { parts = { "a" }, is_quoted = true }, "'") } },
    { "${env:it's}", gives = { template("env", "it's") } },
  })
end

function cases.problems_are_named()
  local function problem(source)
    local _, message = template_parser.parse(source)
    return message
  end
  examples.check(problem, {
    { "${a", gives = "a ${ is never closed in '${a'; write \\${ for the text itself" },
    { "${eval:'}", gives = "a ${ is never closed in '${eval:'}'; write \\${ for the text itself" },
    { ("${"):rep(100) .. ("}"):rep(100), gives = nil },
    { ("${"):rep(101) .. ("}"):rep(101), gives = "templates are nested more than 100 deep, which is the limit" },
  })
end

function cases.a_lone_template_has_nothing_beside_it()
  examples.check(template_parser.lone, {
    { { reference "a" }, gives = reference "a" },
    { { reference "a", " " }, gives = nil },
    { { "a" }, gives = nil },
    { {}, gives = nil },
  })
end

return check.job(cases)
