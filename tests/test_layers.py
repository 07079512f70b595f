"""`extends`, overrides, and finding out where a value came from."""

import json
import random

import pytest
from harness import same


def test_extends_crosses_formats_and_folders(jobrun):
    jobrun.write("bases/root.json", '{"a": {"x": 1, "y": 1, "z": 1}, "list": [1, 2], "gone": {"k": 1}}')
    jobrun.write("bases/middle.lua", 'return { extends = "root.json", a = { y = 2 }, b = "${a.x}" }')
    jobrun.write("other.yml", "a: {z: 3}\nlist: [9]")
    values = jobrun.values("extends: [../bases/middle.lua, ../other.yml]\na: {x: 4}\ngone: ~", name="exp/c.yaml")
    assert same(values, {"a": {"x": 4, "y": 2, "z": 3}, "list": [9], "gone": None, "b": 4})


def test_hooks_merge_one_by_one(jobrun):
    jobrun.write(
        "base.lua", 'return { hooks = { setup = function() print "base" end, run = function() print "old" end } }'
    )
    jobrun.write("middle.yaml", "extends: base.lua")
    config = 'return { extends = "middle.yaml", hooks = { run = function() print "new" end } }'
    assert jobrun(jobrun.write("c.lua", config)).out == "base\nnew\n"


def merged(under, over):
    if not (isinstance(under, dict) and isinstance(over, dict)):
        return over
    return {**under, **{key: merged(under.get(key), value) for key, value in over.items()}}


def random_map(draw, depth):
    def value():
        nests = depth and draw.random() < 0.6
        return random_map(draw, depth - 1) if nests else draw.choice([None, False, 0, 1.5, "s", [], [1, {"a": 2}], {}])

    return {key: value() for key in draw.sample("abcde", draw.randrange(5))}


@pytest.mark.parametrize("seed", range(40))
def test_merging_matches_a_plain_reference(jobrun, seed):
    draw, results = random.Random(seed), []
    for index in range(6):
        own, bases, result = random_map(draw, 3), draw.sample(range(index), min(index, draw.randrange(1, 4))), {}
        for layer in [*(results[base] for base in bases), own]:
            result = merged(result, layer)
        results.append(result)
        content = json.dumps({"extends": [f"{base}.json" for base in bases], **own})
        jobrun.write(f"{index}.json", content)
    assert same(jobrun.values(content), results[-1])


@pytest.mark.parametrize(
    "content, expected",
    [
        (
            "a: 1\nextends: bsae.yaml",
            "c.yaml:2: extends: cannot read bsae.yaml: No such file or directory; did you mean 'base.yaml'?",
        ),
        ("extends: loop.yaml", "cycle: c.yaml -> loop.yaml -> c.yaml"),
        ("extends: {a: 1}", "expected a file or a list of files"),
        ("extends: ${x}.yaml", "read before any template"),
    ],
)
def test_a_bad_extends_is_explained(jobrun, content, expected):
    jobrun.write("base.yaml", "a: 1")
    jobrun.write("loop.yaml", "extends: c.yaml")
    assert expected in jobrun.refusal(content)


@pytest.mark.parametrize(
    "content, expected",
    [
        ("defaults: [model: big, _self_]", "`extends`"),
        ("_BASE_: base.yaml", "`extends`"),
        ("includes: [base.yaml]", "`extends`"),
        ("extend: base.yaml", "did you mean 'extends'?"),
        ("extends: base.yaml\ntrain: {learning_rtae: 2}", "c.yaml:2: train.learning_rtae: "),
        ("extends: base.yaml\ntrain.learning_rate: 2", "one key with a dot"),
        ("ranks_per_node: 2", "only under `launch`"),
        ("path: ???", "still to be given"),
    ],
)
def test_other_habits_and_slips_are_warned_of(jobrun, content, expected):
    jobrun.write("base.yaml", "train: {learning_rate: 1}")
    assert expected in jobrun.warnings(content)


def test_ordinary_keys_are_not_warned_of(jobrun):
    jobrun.write("base.yaml", "beta1: 1\nloss_g: 1")
    assert jobrun.warnings("extends: base.yaml\nbeta2: 1\nloss_d: 1\ndefaults: {lr: 1}\nincludes: 3") == ""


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


def test_explain_lists_every_layer(jobrun):
    jobrun.write("root.json", '{\n"train": {\n"lr": 1}}')
    jobrun.write(
        "base.lua",
        'return {\n extends = "root.json",\n\n train = { lr = 2 },\n options = { ["train.lr"] = { type = "number", default = 0 } } }',
    )
    config = jobrun.write("c.yaml", "extends: base.lua\nother: 3\ntrain:\n  epochs: 1\n  lr: ${other}")
    lines = jobrun("show", "--explain", "train.lr", config, "train.lr=4").out.splitlines()
    assert [" ".join(line.split()) for line in lines] == [
        "train.lr = 4",
        "base.lua:5 train.lr = 0 (default)",
        "root.json:3 train.lr = 1",
        "base.lua:4 train.lr = 2",
        'c.yaml:5 train.lr = "${other}"',
        "command line 'train.lr=4' train.lr = 4",
    ]
    assert "did you mean 'train.lr'?" in jobrun("show", "--explain", "train.lrr", config, status=2).err


def test_show_starts_nothing_and_keeps_prints_out_of_the_data(jobrun):
    assert jobrun.values('print "noise"; return { a = 1, hooks = { run = error } }', name="c.lua") == {"a": 1}
    assert [path.name for path in jobrun.folder.iterdir()] == ["c.lua"]


def test_a_map_merges_into_what_a_template_gives(jobrun):
    jobrun.write("d.yaml", "x: 1\ny: 2")
    jobrun.write("base.yaml", "d: ${load:d.yaml}\nn: 7")
    assert jobrun.values("extends: base.yaml\nd: {x: '${n}'}")["d"] == {"x": 7, "y": 2}
    assert jobrun.values("extends: base.yaml", "d={x: 5}")["d"] == {"x": 5, "y": 2}


def test_a_scalar_over_a_collection_is_warned_of(jobrun):
    assert "3 replaces a list of 2 items" in jobrun.warnings(BASE, "layers=3")


@pytest.mark.parametrize("override", ["extends.2=large.yaml", "+extends.3=large.yaml"])
def test_one_item_of_extends_is_not_taken_for_a_new_key(jobrun, override):
    for name in "base", "small", "large":
        jobrun.write(f"{name}.yaml", f"size: {name}")
    assert "`extends` is replaced whole" in jobrun.refusal("extends: [base.yaml, small.yaml]", override)
