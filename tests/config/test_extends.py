"""`extends`, and how its layers merge."""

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


def test_a_map_merges_into_what_a_template_gives(jobrun):
    jobrun.write("d.yaml", "x: 1\ny: 2")
    jobrun.write("base.yaml", "d: ${load:d.yaml}\nn: 7")
    assert jobrun.values("extends: base.yaml\nd: {x: '${n}'}")["d"] == {"x": 7, "y": 2}
    assert jobrun.values("extends: base.yaml", "d={x: 5}")["d"] == {"x": 5, "y": 2}


@pytest.mark.parametrize("override", ["extends.2=large.yaml", "+extends.3=large.yaml"])
def test_one_item_of_extends_is_not_taken_for_a_new_key(jobrun, override):
    for name in "base", "small", "large":
        jobrun.write(f"{name}.yaml", f"size: {name}")
    assert "`extends` is replaced whole" in jobrun.refusal("extends: [base.yaml, small.yaml]", override)
