"""Hydra's trees, unedited. test_against_hydra.py compares values with Hydra's own."""

import json

import pytest

HYDRA = ("--dialect", "hydra")
CONFIG = """
defaults:
  - _self_
  - model: small
  - override hydra/job_logging: colorlog
widths: [16, 32]
second: ${widths.1}
hydra:
  run: {dir: "${nowhere}"}
"""


@pytest.fixture
def tree(jobrun):
    jobrun.write("conf/config.yaml", CONFIG)
    jobrun.write("conf/model/small.yaml", "width: ${widths.0}")
    jobrun.write("conf/model/large.yaml", "width: ${widths.1}")
    return jobrun


def test_a_tree_is_read_with_the_flag_before_or_after_it(tree):
    for words in [*HYDRA, "conf/config.yaml"], ["conf/config.yaml", *HYDRA]:
        shown = tree.show(*words, "model=large", "widths.1=5")
        assert (shown["model"], shown["widths"], shown["second"]) == ({"width": 5}, [16, 5], 5)
        assert "hydra" not in shown and "defaults" not in shown


def test_a_jobs_own_key_dialect_stays_its_own(jobrun):
    assert jobrun.values("dialect: en\nl: [1, 2]\nfirst: ${l.1}", *HYDRA) == {
        "dialect": "hydra",
        "l": [1, 2],
        "first": 1,
    }


def test_without_the_flag_it_is_suggested(tree):
    assert "--dialect hydra" in tree.warnings("defaults: [model: small]")


def test_a_jobrun_file_adds_a_command_and_the_run_resumes(tree):
    tree.write("conf/model/large.yaml", "width: ${widths.1}\nchoice: ${hydra:runtime.choices.model}")
    config = """
        extends: conf/config.yaml
        launch: {dialect: hydra}
        command: [echo, "${model.choice}", "${model.width}", "${hydra:runtime.output_dir}", "${rank:global}"]
    """
    first = tree.run(1, tree.write("job.yaml", config), "model=large")
    assert first.out.split() == ["large", "32", str(tree.dir), "0"]
    assert tree("resume", tree.dir, "widths.1=7").out.split() == ["large", "7", str(tree.dir), "0"]


def test_a_lua_file_adds_hooks_and_resolvers(tree):
    tree.write("conf/model/large.yaml", "width: ${half:${widths.1}}\nkind: ${eval:'1 if x else 2'}")
    config = """return {
      extends = "conf/config.yaml",
      launch = { dialect = "hydra" },
      hooks = {
        templates = { half = function(n) return n // 2 end, eval = function(code) return code:upper() end },
        run = function(ctx) print(ctx.opt.model.width, ctx.opt.model.kind) end,
      },
    }"""
    assert tree.run(1, tree.write("job.lua", config), "model=large").out == "16\t1 IF X ELSE 2\n"


def test_a_sweep_answers_hydras_facts_and_resumes(tree):
    config = """
        extends: conf/config.yaml
        launch: {dialect: hydra}
        command: [sh, -c, 'echo $*; test -e go', train.py, "${hydra:job.name}", "${hydra:job.num}", "${model.width}"]
    """
    words = [tree.write("job.yaml", config), "--sweep", "model=small,large"]
    assert tree.run(1, *words, status=1).out == "train 0 16\ntrain 1 32\n"
    tree.write("go", "")
    assert tree("resume", tree.dir, "widths.0=4").out == "train 0 4\ntrain 1 32\n"


def test_the_working_directory_is_answered(jobrun):
    assert jobrun.values("a: ${hydra:runtime.cwd}", *HYDRA) == {"a": str(jobrun.folder)}


def test_explain_counts_from_0(tree):
    lines = tree("show", *HYDRA, "--explain", "widths.1", "conf/config.yaml").out.splitlines()
    assert lines[0] == "widths.1 = 32"
    assert lines[1].split() == ["conf/config.yaml:5", "widths.1", "=", "32"]


@pytest.mark.parametrize("code, value", [("2 * 3 + 1", 7), ("7 // 2", 3), ("6 / 2", 3.0), ("max(1e-3, -7 % 3)", 2)])
def test_eval_does_the_arithmetic_that_python_does(jobrun, code, value):
    assert json.dumps(jobrun.values(f"a: ${{eval:'{code}'}}", *HYDRA)) == json.dumps({"a": value})


@pytest.mark.parametrize(
    "line, said",
    [
        ("a: ${eval:'2 ^ 3'}", "hooks.templates.eval"),
        ("a: ${eval:'1 if True else 2'}", "hooks.templates.eval"),
        ("a: ${eval:'round(2.5)'}", "hooks.templates.eval"),
        ("a: ${eval:'0 or 5'}", "hooks.templates.eval"),
        ("a: ${oc.decode:'1'}", "hooks.templates"),
        ("a: ${hydra:launcher.name}", "is not answered here"),
        ("a: ['${oc.select:.b,1}']", "'a' is a list, so it has no key 'b'"),
        ("a: {1: x}", "the key 1 is not text"),
        ("a: !!python/tuple [1]", "the tag"),
        ("name: {first: x}", "name"),
        ("sweep: {lr: [1]}", "jobrun would take this key"),
        ("defaults: [schema]", "what Python registers with Hydra is not read"),
    ],
)
def test_what_would_differ_from_hydra_is_refused_with_its_line(jobrun, line, said):
    error = jobrun.refusal("lr: 1\n" + line, *HYDRA)
    assert "c.yaml:2: " in error and said in error


def test_a_file_that_hydra_would_change_before_its_second_use_is_refused(jobrun):
    jobrun.write("common.yaml", "m: {a: 1}")
    config = "defaults: [common, _self_, common]\n"
    assert "common.yaml:1: m: this file is used twice" in jobrun.refusal(config + "m: {a: 2}", *HYDRA)
    assert jobrun.values(config + "m: {b: 2}", *HYDRA) == {"m": {"a": 1, "b": 2}}


def test_a_loaded_files_templates_are_resolved_or_warned_of(jobrun):
    jobrun.write("part.yaml", "b: ${a}")
    config = "a: 1\npart: ${load:part.yaml}"
    assert jobrun.values(config, *HYDRA)["part"] == {"b": 1}
    assert jobrun.values(config)["part"] == {"b": "${a}"}
    assert "part.yaml:1: part: what ${load:...} reads is data" in jobrun.warnings(config)


def test_counting_from_1_is_warned_of_only_in_a_file_of_hydras(jobrun):
    config = "widths: [16, 32]\na: ${widths.1}\n"
    assert jobrun.warnings(config, "widths.1=3") == ""
    said = jobrun.warnings(config + "_target_: Net", "widths.1=3")
    assert "c.yaml:2: a: list items count from 1 here" in said
    assert "'widths.1=3': widths.1: list items count from 1 here" in said


def test_an_infinity_is_a_number_or_warned_of(jobrun):
    config = "best: .inf\n_target_: Net\ncommand: [python3]"
    assert jobrun.values(config, *HYDRA)["best"] == float("inf")
    assert "c.yaml:1: best: config.json has this as text" in jobrun.warnings(config)


def test_a_null_seed_stays_null_and_the_ranks_have_one(jobrun):
    jobrun.write("conf.yaml", "seed: null")
    job = jobrun.job("print(ctx.opt.seed, ctx.seed, ctx.rank_seed)", 'extends = "conf.yaml"')
    said = jobrun.run(1, *HYDRA, job).out
    seed = str(jobrun.status()["seed"])
    assert said.split() == ["nil", seed, seed]
    assert jobrun("resume", jobrun.dir).out == said


def test_a_program_gets_null_and_infinity_as_under_hydra(jobrun):
    jobrun.write(
        "train.py",
        """
        import json, os, jobrun
        for config in jobrun.config(), json.load(open(os.environ["JOBRUN_CONFIG"])):
            print(config["seed"], repr(config["best"]), repr(config["word"]), jobrun.seed)
        """,
    )
    config = jobrun.write("c.yaml", "seed: null\nbest: .inf\nword: inf\ncommand: [python3, train.py]")
    assert jobrun.run(1, *HYDRA, config, "--fallback-seed", 7).out == "None inf 'inf' 7\n" * 2
