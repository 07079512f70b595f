"""hooks.templates."""

import pytest
from harness import same


def with_hooks(keys, templates):
    return f"return {{ {keys},\nhooks = {{ run = function() end, templates = {{ {templates} }} }} }}"


def test_a_hook_gets_typed_arguments_and_returns_data(jobrun):
    keys = (
        """n = 2, got = "${all:${n}, x${n}, '1', null, [1.0, true], {k: v}}", text = "${quote:}", part = "${got.1}" """
    )
    hooks = """all = function(...) local all = { ... }; all[4] = all[4] == nil; return all end,
        quote = function(...) return "${n}" .. select("#", ...) end"""
    values = jobrun.values(with_hooks(keys, hooks), name="c.lua")
    assert same(values["got"], [2, "x2", "1", True, [1.0, True], {"k": "v"}])
    assert (values["text"], values["part"]) == ("${n}0", 2)


def test_a_modules_hooks_answer_yaml_and_a_sweep(jobrun):
    jobrun.write("mine.lua", "return { templates = { upto = function(n) return { n - 1, n } end, note = 'data' } }")
    runs = jobrun.show(jobrun.write("c.yaml", "hooks: mine\na: 0\nb: ${upto:${a}}\nsweep: {a: '${upto:5}'}"))
    assert [run["b"] for run in runs] == [[3, 4], [4, 5]]


@pytest.mark.parametrize(
    "hooks, message",
    [
        ("f = function() error 'no luck' end", "c.lua:1: a: hooks.templates.f failed: c.lua:2: no luck"),
        ("f = function() return print end", "a: the result of hooks.templates.f: expected plain data"),
        ("f = 1", "c.lua:2: hooks.templates.f: expected a function"),
        ("env = print", "hooks.templates.env: ${env:...} is jobrun's own template"),
        ("", "a function hooks.templates.f would answer it"),
    ],
)
def test_a_bad_hook_is_named(jobrun, hooks, message):
    assert message in jobrun.refusal(with_hooks("a = '${f:1}'", hooks), name="c.lua")


def test_a_resume_asks_again_only_for_other_arguments(jobrun):
    keys = "n = 1, a = '${f:${n}}', b = '${f:7}'"
    jobrun.run(1, jobrun.write("c.lua", with_hooks(keys, "f = function(n) return n * 10 end")))
    jobrun.write("c.lua", with_hooks(keys, "f = function(n) return n * 100 end"))
    jobrun("resume", jobrun.dir, "n=2")
    assert (jobrun.stored_config()["a"], jobrun.stored_config()["b"]) == (200, 70)
