"""Declared options: their forms, their checks and their help."""

import pytest
from harness import same


def declared(declaration, keys=""):
    return f'local option = require "jobrun.option"\nreturn {{ options = {{ x = option.{declaration} }},\n{keys} }}'


@pytest.mark.parametrize(
    "declaration, typed, expected",
    [
        *(("pair {}", typed, [7, 7]) for typed in ("7", "[7,7]", "7x7", "7,7", "(7, 7)", "7×7")),
        ("pair {}", "0x3", [0, 3]),
        *(("boolean {}", typed, True) for typed in ("1", "yes", "true", "On")),
        *(("boolean { default = true }", typed, False) for typed in ("0", "no", "False")),
        ("number { min = 0 }", "1e-4", 1e-4),
        ("integer {}", "1e3", 1000),
        ("string {}", "007", "007"),
        ("string {}", "1.10", "1.10"),
        ('choice { "a", "no" }', "no", "no"),
        ("choice { choices = { 16, 32 } }", "32", 32),
        ('list { of = "pair" }', "[1, 2x3]", [[1, 1], [2, 3]]),
        ("list {}", "[]", []),
        ("file {}", "m/*9.tar", "m/9.tar"),
        ('file { pick = "latest" }', "m/*.tar", "m/10.tar"),
        ('file { pick = "all" }', "m/*.tar", ["m/9.tar", "m/10.tar"]),
        ("file { optional = true }", "null", None),
    ],
)
def test_each_type_takes_its_forms(jobrun, declaration, typed, expected):
    jobrun.write("m/9.tar", "")
    jobrun.write("m/10.tar", "")
    values = jobrun.values(declared(declaration, 'copy = "${x}"'), f"x={typed}", name="c.lua")
    assert same([values["x"], values["copy"]], [expected, expected])


@pytest.mark.parametrize(
    "declaration, value, expected",
    [
        ("number {}", '"0,5"', "expected a number, found the text '0,5'; that is a decimal comma, so write 0.5"),
        ("number {}", '"“1”"', "curly quotes"),
        ("number { min = 0 }", "-1", "expected a number of at least 0, found -1"),
        ("integer {}", "1.5", "expected an integer, found 1.5"),
        ("boolean {}", "2", "expected true or false"),
        ("string {}", "{ 1 }", "expected text, found a list"),
        ("pair {}", "{ 1, 2, 3 }", "expected a pair"),
        ("pair { min = 1 }", '"0x3"', "of at least 1, found 0"),
        ('choice { "adam", "sgd" }', '"adma"', "did you mean 'adam'?"),
        ('list { of = "integer" }', '{ 1, "b" }', "item 2: expected an integer"),
        ("file { optional = true }", '"*.tar"', "nothing matches '*.tar'"),
    ],
)
def test_a_wrong_value_says_what_was_found_and_expected(jobrun, declaration, value, expected):
    err = jobrun.refusal(declared(declaration, f"x = {value}"), name="c.lua")
    assert err.startswith("jobrun: c.lua:3: x: ")
    assert expected in err


@pytest.mark.parametrize(
    "declaration, expected",
    [
        ("number {}", "x: this number option has no value"),
        ("number { defualt = 1 }", "did you mean 'default'?"),
        ('number { default = "a" }', "c.lua:2: x: expected a number"),
        ("choice {}", "needs its `choices`"),
    ],
)
def test_a_wrong_declaration_is_explained(jobrun, declaration, expected):
    assert expected in jobrun.refusal(declared(declaration), name="c.lua")


@pytest.mark.parametrize(
    "own, words, expected",
    [
        ("", [], {"k": [1, 2], "k_h": 1, "k_w": 2}),
        ("k: 5", [], {"k": [5, 5], "k_h": 5, "k_w": 5}),
        ("k: 5", ["k_w=9"], {"k": [5, 9], "k_h": 5, "k_w": 9}),
        ("k: 5x6", ["k.2=9"], {"k": [5, 9], "k_h": 5, "k_w": 9}),
        ("k_h: 3", ["k=8x9"], {"k": [8, 9], "k_h": 8, "k_w": 9}),
        ("", ["k_h=3", "k=8", "k_w=4"], {"k": [8, 4], "k_h": 8, "k_w": 4}),
    ],
)
def test_of_a_pair_and_its_halves_the_later_layer_wins(jobrun, own, words, expected):
    jobrun.write("base.yaml", "options: {k: {type: pair}}\nk_h: 1\nk_w: 2")
    assert jobrun.values(f"extends: base.yaml\n{own}", *words) == expected


def test_a_pair_comes_from_other_keys_or_its_default(jobrun):
    config = "options: {res: {type: pair, from: [res_h, res_w]}, pad: {type: pair, from: [pad_h, pad_w], default: 3}}\nres_h: 4"
    assert jobrun.values(config, "res_w=6", "--pad_w", 1) == {
        "res_h": 4,
        "res_w": 6,
        "pad_w": 1,
        "res": [4, 6],
        "pad": [3, 1],
    }
    assert "res_h is set and res_w is not" in jobrun.refusal(config)


def test_the_jobs_options_merge_over_the_networks(jobrun):
    config = "network: patchnet\ndata: .\noptions: {lr: {type: number, default: 0.5}, train.warmup: {type: integer, default: 2}}"
    assert jobrun.values(config).items() >= {"lr": 0.5, "epochs": 2, "train": {"warmup": 2}}.items()
    assert "at least 0" in jobrun.refusal(config, "lr=-1")
    assert "did you mean 'epochs'?" in jobrun.warnings(config + "\nepocs: 3")


def test_all_problems_come_at_once(jobrun):
    config = "network: patchnet\nlr: fast\nstride: [1]\nout: ${nope}\nlaunch: {grce: 1}"
    err = jobrun(jobrun.write("c.yaml", config), "epoch=1", status=2).err
    for place in ["c.yaml:2: lr", "c.yaml:3: stride", "c.yaml:4: out", "c.yaml:5: launch.grce", "'epoch=1': epoch"]:
        assert place in err


def test_a_jobs_help_lists_its_options_even_when_one_is_unset(jobrun):
    config = (
        "options: {lr: {type: number, default: 0.1, min: 0, help: how fast}, weights: {type: file}}\nlr: 2\nother: 5"
    )
    lines = [line.split() for line in jobrun(jobrun.write("c.yaml", config), "--help").out.splitlines()]
    assert ["lr", "number", ">=", "0", "0.1", "2", "how", "fast"] in lines
    assert ["weights", "file", "required"] in lines
    assert ["other", "5"] in lines


def test_bounds_that_a_list_cannot_use_are_warned_of(jobrun):
    assert "do nothing unless" in jobrun.warnings("{a: [x], options: {a: {type: list, of: string, min: 2}}}")
    assert jobrun.warnings("{a: [3], options: {a: {type: list, of: integer, min: 2}}}") == ""
