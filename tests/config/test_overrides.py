"""Overrides on the command line."""

import pytest
from harness import same

BASE = """
    a: {b: 0}
    text: abc
    copy: ${a.b}
    sbn: 0
    flag: false
    unset: ~
    batch_size: 1
    layers: [{size: 1}, {size: 2}]
"""


@pytest.mark.parametrize(
    "words, expected",
    [
        *(
            (words, {"a": {"b": 1}, "copy": 1})
            for words in (["a.b=1"], ["--a.b=1"], ["--a.b", "1"], ["a.b", "=", "1"], ["a.b = 1"], ["a={b: 1}"])
        ),
        (["--a.b", "-1.5"], {"a": {"b": -1.5}, "copy": -1.5}),
        (["--sbn", "text=x", "--flag"], {"sbn": 1, "text": "x", "flag": True}),
        (["--sbn", "text", "=", "x"], {"sbn": 1, "text": "x"}),
        (["sbn=1", "sbn=2"], {"sbn": 2}),
        (["--batch-size", "4"], {"batch_size": 4}),
        (["text=1e3", "copy=1e3"], {"text": "1e3", "copy": 1000.0}),
        *(([f"text={text}"], {"text": text}) for text in ("", " a, b: [c] #d=e ", "'q'", "null", "é\\n\n", "$(x) `y`")),
        *(([f"unset={text}"], {"unset": text}) for text in ("*.tar", "a: b", "#1", "a,b", "!x", "/a b/c=d")),
        (["unset=[1, {k: no}]", "sbn=null"], {"unset": [1, {"k": False}], "sbn": None}),
        (["unset='5'"], {"unset": "5"}),
        (["text=${a.b}x"], {"text": "0x"}),
        (["layers.2.size=4"], {"layers": [{"size": 1}, {"size": 4}]}),
        (["+layers.3={size: 3}"], {"layers": [{"size": 1}, {"size": 2}, {"size": 3}]}),
        (["+new.deep=1", "+sbn=5"], {"sbn": 5, "new": {"deep": 1}}),
    ],
)
def test_overrides_arrive_as_typed(jobrun, words, expected):
    assert same(jobrun.values(BASE, *words), {**jobrun.values(BASE), **expected})


@pytest.mark.parametrize(
    "words, expected",
    [
        (["batch_sise=2"], "did you mean 'batch_size'?"),
        (["b=2"], "did you mean 'a.b'?"),
        (["zzz=2"], "+zzz=VALUE adds one"),
        (["layers.0.size=2"], "'layers' is a list of 2 items, counted from 1"),
        (["text.x=2"], "which has no keys"),
        (["unset=[1"], "command line 'unset=[1'"),
        (["stray"], "unexpected argument 'stray'"),
        (["launch.max_restart=1"], "did you mean 'max_restarts'?"),
        (["--max-restart", "1"], "did you mean --max-restarts?"),
        (["--resume", "old"], "write `jobrun resume DIR`"),
        (["-n", "0"], "a number from 1 to 1024"),
        (["-n"], "needs a value"),
        (["–sbn"], "not a hyphen"),
        ([b"text=\xff"], "not UTF-8"),
    ],
)
def test_a_bad_override_is_explained(jobrun, words, expected):
    assert expected in jobrun.refusal(BASE, *words)


def test_jobruns_own_keys_always_exist_and_flags_beat_the_file(jobrun):
    config = jobrun.write("c.yaml", "launch: {ranks_per_node: 2, grace: 1}")
    shown = jobrun.show("--grace=5", config, "name=1e3", "seed=4", "-n3", "--env", "A=007", "launch.max_restarts=2")
    assert (shown["name"], shown["seed"]) == ("1e3", 4)
    assert shown["launch"].items() >= {"ranks_per_node": 3, "grace": 5, "max_restarts": 2, "env": {"A": "007"}}.items()


def test_a_flag_that_is_also_a_key_shows_both_spellings(jobrun):
    err = jobrun.refusal("device: tpu", "--device", "cpu")
    assert " device=cpu" in err
    assert "launch.device=cpu" in err
    assert jobrun.show("--device", "cpu", "c.yaml")["device"] == "tpu"


def test_an_override_reaches_into_loaded_data(jobrun):
    jobrun.write("d.yaml", "x: 1\ny: 2")
    assert jobrun.values("d: ${load:d.yaml}\ne: ${d.x}", "d.x=5") == {"d": {"x": 5, "y": 2}, "e": 5}
    assert "no such key" in jobrun.refusal("d: ${load:d.yaml}", "d.z=5")


def test_a_decimal_comma_over_a_number_is_warned_of(jobrun):
    assert "decimal point" in jobrun.warnings("lr: 0.1", "lr=0,5")


def test_a_scalar_over_a_collection_is_warned_of(jobrun):
    assert "3 replaces a list of 2 items" in jobrun.warnings(BASE, "layers=3")


def test_a_list_over_a_scalar_is_warned_of_as_a_forgotten_sweep(jobrun):
    assert "put a --sweep before it" in jobrun.warnings("size: 8", "size=[16,32]")
    assert jobrun.warnings("a: ~\nb: [1]\nc: ${b}", "a=[1,2]", "b=[1,2]", "c=[1,2]") == ""


def test_a_tilde_removes_a_key(jobrun):
    config = "a: {b: 1, c: 2}\nd: [1, 2, 3]\ne: ${a}\nf: 1\ng: 2\noptions: {g: {type: integer, default: 7}}"
    values = jobrun.values(config, "~a.b", "~d.2", "~e.c", "~f=1", "~g")
    assert values == {"a": {"c": 2}, "d": [1, 3], "e": {}, "g": 7}


def test_a_removal_that_does_not_fit_is_refused(jobrun):
    assert "can't be removed; did you mean 'width'?" in jobrun.refusal("width: 1", "~widht")
    assert "width: it holds 1, so it isn't removed" in jobrun.refusal("width: 1", "~width=2")
    assert "unexpected argument" in jobrun.refusal("width: 1", "~/data")
