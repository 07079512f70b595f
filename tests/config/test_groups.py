"""Groups in `extends`."""

import json

import pytest
from cluster import free_port, start_nodes
from harness import RELEASED, ROOT, needs, wait_until

CONFIG = """
extends:
  - base.yaml
  - model: small
  - _self_
  - experiment: null
lr: 0.1
"""
SMALL, LARGE = {"width": 8, "depth": 2}, {"width": 64}


@pytest.fixture
def tree(jobrun):
    jobrun.write("job.yaml", CONFIG)
    jobrun.write("base.yaml", "lr: 1\nepochs: 3")
    jobrun.write("model/small.yaml", "width: 8\ndepth: 2")
    jobrun.write("model/large.lua", "return { width = 64 }")
    jobrun.write("logger/csv.json", '{"path": "a.csv"}')
    jobrun.write("logger/board.yaml", "port: 1")
    jobrun.write("experiment/long.yaml", "# @package _global_\nextends: [override /model: large]\nlr: 0.5\nepochs: 9")
    jobrun.write("experiment/short.yaml", "# @package _global_\nepochs: 1")
    return jobrun


@pytest.mark.parametrize(
    "words, changes",
    [
        ([], {}),
        (["model=large"], {"model": LARGE}),
        (["--model", "large"], {"model": LARGE}),
        (["model.width=3", "model=large"], {"model": {"width": 3}}),
        (["model={width: 3}"], {"model": {**SMALL, "width": 3}}),
        (["model=[small,large]"], {"model": {**SMALL, **LARGE}}),
        (["experiment=long"], {"model": LARGE, "lr": 0.5, "epochs": 9}),
        (["experiment=long", "model=small", "lr=2"], {"lr": 2, "epochs": 9}),
        (["+logger=csv"], {"logger": {"path": "a.csv"}}),
        (["+model@teacher=large"], {"teacher": LARGE}),
        (["++model=large"], {"model": "large"}),
    ],
)
def test_the_command_line_chooses(tree, words, changes):
    assert tree.values(CONFIG, *words) == {"lr": 0.1, "epochs": 3, "model": SMALL, **changes}


@pytest.mark.parametrize("word", ["~model", "~model=small", "model=null"])
def test_a_group_is_removed(tree, word):
    assert tree.values(CONFIG, word) == {"lr": 0.1, "epochs": 3}


def test_lua_has_the_same_items(tree):
    tree.write("experiment/own.lua", "-- @package _global_\nreturn { epochs = 7 }")
    config = """return {
      extends = { "base.yaml", { model = "small" }, { ["optional site"] = "here" }, "_self_",
        { experiment = require("jobrun").null } },
      epochs = 5,
    }"""
    assert tree.values(config, name="c.lua") == {"lr": 1, "epochs": 5, "model": SMALL}
    assert tree.values(config, "model=large", "experiment=own", name="c.lua") == {"lr": 1, "epochs": 7, "model": LARGE}


def test_a_choice_has_groups_of_its_own(tree):
    tree.write("model/deep.yaml", "extends: [small.yaml, norm: batch, /logger@log: csv]\ndepth: 50")
    tree.write("model/norm/batch.yaml", "momentum: 0.9")
    tree.write("model/norm/layer.yaml", "width: ${..width}")
    deep = {"width": 8, "depth": 50, "log": {"path": "a.csv"}}
    assert tree.values(CONFIG, "model=deep")["model"] == {**deep, "norm": {"momentum": 0.9}}
    assert tree.values(CONFIG, "model/norm=layer", "model=deep")["model"] == {**deep, "norm": {"width": 8}}


def test_the_groups_of_a_base_are_beside_that_base(tree):
    config = "extends: ../job.yaml\nmodel: {depth: 4}"
    assert tree.values(config, "model=large", name="other/c.yaml")["model"] == {"width": 64, "depth": 4}


def test_without_a_group_item_a_folder_is_no_group(tree):
    assert tree.values("extends: base.yaml\nmodel: x", "model=large", "+logger=csv") == {
        "lr": 1,
        "epochs": 3,
        "model": "large",
        "logger": "csv",
    }


@pytest.mark.parametrize(
    "config, words, said",
    [
        (CONFIG, ["model=larg"], "there is no choice 'larg'; model/ has large and small; did you mean 'large'?"),
        (CONFIG, ["modle=large"], "did you mean 'model'?"),
        (CONFIG, ["logger=csv"], "+logger=NAME adds the group"),
        (CONFIG, ["+model=large"], "this group is also at c.yaml:3"),
        (CONFIG, ["~model=large"], "its choice is small"),
        (CONFIG, ["model=small,large"], "--sweep 'model=[small,large]'"),
        (CONFIG, ["model=../../x"], "is outside"),
        (CONFIG, ["--sweep", "model=x*"], "no choice matches 'x*'"),
        ("extends:\n- base.yaml\n- model: smal", [], "c.yaml:3: model: there is no choice 'smal'"),
        ("extends:\n- model: ???", [], "c.yaml:2: model: choose one with model=NAME"),
        ("extends:\n- model: small\n  logger: csv", [], "c.yaml:2: extends: an item names one group"),
        ("extends:\n- model: {a: 1}", [], "c.yaml:2: extends: model: expected a name"),
        ("extends:\n- override model: large", [], "c.yaml:2: override model: no item before this one"),
        ("extends:\n- _self_\n- _self_", [], "c.yaml:3: extends: _self_ is there twice"),
        ("extends:\n  model: small", [], "a group is an item of the config's list"),
    ],
)
def test_a_mistake_is_explained(tree, config, words, said):
    assert said in tree.refusal(config, *words)


def test_choices_that_form_a_cycle_are_refused(tree):
    tree.write("model/loop.yaml", "extends: [/model@inner: loop]")
    assert "the files form a cycle: model/loop.yaml -> model/loop.yaml" in tree.refusal(CONFIG, "model=loop")


def test_a_choice_in_two_formats_is_refused(tree):
    tree.write("model/small.json", "{}")
    assert "model/small.yaml and model/small.json" in tree.refusal(CONFIG)


def test_groups_are_swept_by_name_and_by_pattern(tree):
    runs = tree.show("job.yaml", "--sweep", "model=[small,large]", "--sweep", "experiment=*")
    assert [(run["model"], run["epochs"]) for run in runs] == [(SMALL, 9), (SMALL, 1), (LARGE, 9), (LARGE, 1)]
    runs = tree.show("job.yaml", "--sweep", "+logger=*")
    assert [run["logger"] for run in runs] == [{"port": 1}, {"path": "a.csv"}]


def test_a_files_sweep_chooses_until_an_override_does(tree):
    config = tree.write("c.yaml", "extends: [model: '???']\nsweep: {model: [small, large]}")
    assert [run["model"]["width"] for run in tree.show(config)] == [8, 64]
    assert [run["model"] for run in tree.show(config, "model.width=1")] == [{"width": 1, "depth": 2}, {"width": 1}]
    assert tree.show(config, "model=large")["model"] == LARGE


def test_help_lists_the_choices_also_before_one_is_made(tree):
    config = tree.write("c.yaml", "extends: [model: '???', experiment: short]")
    rows = [line.split() for line in tree(config, "--help").out.splitlines()]
    assert ["model", "???", "large", "small"] in rows
    assert ["experiment", "short", "long", "short"] in rows


def test_completion_offers_groups_and_choices(tree):
    def offers(*words):
        return tree("complete", "job.yaml", *words).out.split()

    assert offers("exp") == ["experiment="]
    assert offers("model=") == ["model=large", "model=small"]
    assert offers("+logger=c") == ["+logger=csv"]
    assert offers("model=large", "model.") == ["model.width="]


@pytest.mark.parametrize("word, offered", [("model=", "large small"), ("model=s", "small"), ("lr=", "")])
def test_bash_completes_after_the_equals_sign(tree, word, offered):
    script = 'source "$1"; COMP_LINE=$2; COMP_POINT=${#2}; _jobrun "$3"; echo "${COMPREPLY[*]}"'
    wrapper = ["bash", "-c", script, "-", ROOT / "packaging/jobrun.bash", f"jobrun job.yaml {word}"]
    assert tree(wrapper=wrapper).out == offered + "\n"


@needs(RELEASED.exists(), "the released commit, from `scripts/build-released`")
@pytest.mark.parametrize("name", ["base.yaml", "wide.yaml", "patch_sizes.lua"])
@pytest.mark.parametrize("words", [[], ["channels=8", "epochs=5", "kernel_size=3", "-n", 4]])
def test_the_experiments_mean_what_the_released_files_did(jobrun, name, words):
    now, then = (jobrun.show(root / "configs/experiments" / name, "seed=1", *words) for root in (ROOT, RELEASED))
    assert now == then


def test_explain_names_the_choice(tree):
    lines = tree("show", "--explain", "epochs", "job.yaml", "experiment=long").out.splitlines()
    assert [line.split() for line in lines[1:]] == [
        ["base.yaml:2", "epochs", "=", "3"],
        ["experiment/long.yaml:4", "epochs", "=", "9", "(experiment=long)"],
    ]


@pytest.fixture
def methods(tree):
    """Each choice brings its own hook, which prints its name and fails until there is a file `go`."""
    for name in "first", "second", "third":
        tree.write(
            f"method/{name}.lua",
            f"""
            -- @package _global_
            return {{ hooks = {{ run = function(ctx)
              print("{name}", ctx.opt.model.width, ctx.opt.twice)
              assert(io.open("go"))
            end }} }}
            """,
        )
    tree.write("c.yaml", "extends: [model: small, method: first]\ntwice: ${eval:model.width * 2}")
    return tree


def test_a_resume_keeps_the_choices_and_their_hooks(methods):
    methods.run(1, "c.yaml", "method=second", "model=large", status=1)
    methods.write("go", "")
    (methods.folder / "model/large.lua").unlink()
    assert "keeps its choices" in methods("resume", methods.dir, "model=small", status=2).err
    assert methods("resume", methods.dir, "method=second", "model.width=5").out.split() == ["second", "5", "10"]


def test_a_resume_refuses_to_lose_a_choices_hooks(methods):
    methods.write("c.lua", 'return { extends = { "hook.lua", "c.yaml" } }')
    methods.write("hook.lua", "return { hooks = { run = function() end } }")
    methods.run(1, "c.lua", status=1)
    (methods.folder / "method/first.lua").unlink()
    assert "the run has hooks from method=first" in methods("resume", methods.dir, status=2).err


def test_a_resume_warns_of_hooks_from_a_group_that_is_new(methods):
    methods.write("c.yaml", "extends: [hook.lua, model: small]")
    methods.write("hook.lua", "return { hooks = { run = function() end } }")
    methods.write("go", "")
    methods.run(1, "c.yaml")
    assert "warning" not in methods("resume", methods.dir).err
    methods.write("c.yaml", "extends: [hook.lua, model: small, method: first]")
    assert "was made without method=first" in methods("resume", methods.dir).err


@pytest.mark.parametrize("choice", ["first", "second"])
def test_a_node_warns_if_its_choices_are_not_node_0s(methods, choice):
    methods.write("go", "")
    meeting = {"rendezvous": f"tcp://127.0.0.1:{free_port()}"}
    (follower,) = start_nodes(methods, (1, 1), "c.yaml", f"method={choice}", only=[1], **meeting)
    (leader,) = start_nodes(methods, (1, 1), "c.yaml", only=[0], **meeting)
    methods.finish(leader)
    err = methods.finish(follower).err
    assert "node 0 has method=first, and this node method=second" in err if choice == "second" else "warning" not in err


def test_compare_shows_the_choices_that_no_value_does(methods):
    methods.write("go", "")
    methods.run(1, "c.yaml", "--sweep", "method=[first,third]")
    settings = [run["settings"] for run in json.loads(methods("compare", "--json", methods.dir).out)]
    assert settings == [{"hooks": ["method=first"]}, {"hooks": ["method=third"]}]


def test_mistakes_in_a_sweep_over_groups_are_named(methods):
    assert "did you mean 'model'?" in methods("c.yaml", "--sweep", "modle=*", status=2).err
    methods.write("method/wide.yaml", "# @package _global_\nlaunch: {parallel: 2}\ncommand: [echo]")
    assert "holds for the whole sweep" in methods("c.yaml", "--sweep", "method=[first,wide]", status=2).err


def test_a_stopped_sweep_over_groups_goes_on_with_each_runs_choices(methods):
    methods.write(
        "method/second.lua",
        """
        -- @package _global_
        return { hooks = { run = function(ctx)
          print("second", ctx.opt.model.width)
          io.open("waiting", "w"):close()
          while not (io.open("go") or ctx:should_stop()) do end
        end } }
        """,
    )
    sweep = methods.start("--dir", methods.dir, "c.yaml", "--sweep", "method=*", "--sweep", "model=[large,small]")
    wait_until((methods.folder / "waiting").exists)
    sweep.terminate()
    assert "third" not in methods.finish(sweep, status=None).out
    methods.write("go", "")
    said = [line.split()[:2] for line in methods("resume", methods.dir).out.splitlines()]
    assert said == [[name, width] for name in ("first", "second", "third") for width in ("64", "8")]


def test_runs_of_different_choices_go_side_by_side(methods):
    methods.write("go", "")
    methods.run(1, "c.yaml", "--parallel", 2, "--sweep", "method=[first,third]", "--sweep", "model=*")
    logs = [path.read_text().split()[:2] for path in sorted(methods.dir.glob("*/rank0.log"))]
    assert logs == [["first", "64"], ["first", "8"], ["third", "64"], ["third", "8"]]
    compared = json.loads(methods("compare", "--json", methods.dir).out)
    assert sorted(run["settings"]["model.width"] for run in compared) == [8, 8, 64, 64]
