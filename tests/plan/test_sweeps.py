"""One run for each combination."""

import re

import pytest

REPORT = "assert(ctx.opt.train.lr < 1, 'diverged'); ctx:log_metrics(1, { loss = ctx.opt.train.lr * ctx.opt.size })"
KEYS = 'train = { lr = 0 }, size = 1, sweep = { ["train.lr"] = { 0.25, 2, 0.5 }, size = { 1, 10 } }'


def test_a_failed_run_shows_in_the_table_and_the_status_and_stops_nothing(jobrun):
    err = jobrun.run(2, jobrun.job(REPORT, KEYS), status=1).err
    assert [line.split() for line in err.splitlines()[-7:]] == [
        ["run", "size", "train.lr", "state", "step", "loss"],
        ["1", "1", "0.25", "succeeded", "1", "0.25"],
        ["2", "1", "2", "failed", "(1)", "-", "-"],
        ["3", "1", "0.5", "succeeded", "1", "0.5"],
        ["4", "10", "0.25", "succeeded", "1", "2.5"],
        ["5", "10", "2", "failed", "(1)", "-", "-"],
        ["6", "10", "0.5", "succeeded", "1", "5"],
    ]
    folders = sorted(path.parent for path in jobrun.dir.glob("*/status.json"))
    assert [folder.name for folder in folders][:2] == ["1-size=1_train.lr=0.25", "2-size=1_train.lr=2"]
    assert len(folders) == 6
    assert len({jobrun.status(folder)["seed"] for folder in folders}) == 1


def test_show_lists_the_runs_and_an_override_removes_its_axis(jobrun):
    job = jobrun.job(REPORT, KEYS)
    assert jobrun("show", job).out.count("--- # run ") == 6
    assert [(run["size"], run["train"]["lr"]) for run in jobrun.show(job, "train.lr=7")] == [(1, 7), (10, 7)]
    assert jobrun.show(job, "train.lr=7", "size=2")["size"] == 2


def test_the_flag_adds_or_replaces_an_axis_and_templates_follow(jobrun):
    config = jobrun.write("c.yaml", "lr: 0\nname: lr${lr}\nsweep: {lr: [1, 2, 3]}")
    runs = jobrun.show("--sweep", "lr=[1e-3,1e-4]", config, "--sweep", "seed=[1,2]")
    assert [(run["name"], run["seed"]) for run in runs] == [
        ("lr0.001", 1),
        ("lr0.001", 2),
        ("lr0.0001", 1),
        ("lr0.0001", 2),
    ]


def test_every_combination_is_checked_before_any_runs(jobrun):
    job = jobrun.job("", 'options = { n = { type = "integer", max = 2 } }, sweep = { n = { 1, 2, 3 } }')
    assert "found 3 (in run 3 of the sweep: n=3)" in jobrun.run(1, job, status=2).err
    assert "no such key" in jobrun.run(1, job, "--sweep", "typo=[1]", status=2).err
    assert not jobrun.dir.exists()


def test_a_stop_ends_the_whole_sweep(jobrun):
    process = jobrun.start(jobrun.job('print "ready"; ctx:sleep(1000)', "n = 0"), "--sweep", "n=[1,2]")
    process.stdout.readline()
    process.terminate()
    assert jobrun.finish(process, 143).err.endswith("1    1  stopped\n2    2  not started\n")


def test_swept_text_stays_text(jobrun):
    runs = jobrun.show(jobrun.write("c.yaml", "v: '1.0'"), "--sweep", "v=[1.10, no]")
    assert [run["v"] for run in runs] == ["1.10", "no"]


def test_overriding_a_pair_removes_the_axes_of_its_halves(jobrun):
    assert jobrun.values("network: patchnet\nsweep: {stride_h: [1, 2]}", "stride=4")["stride"] == [4, 4]
    assert "removes it from the sweep" in jobrun.warnings("a: 1", "a=5", "--sweep", "a=[1,2]")


@pytest.mark.parametrize("axis", ["launch.nodes=[1,4]", "launch.node_rank=[0,1]"])
def test_the_nodes_cannot_be_swept(jobrun, axis):
    job = jobrun.job("", "launch = { nodes = 2, rendezvous = 'tcp://127.0.0.1:1' }")
    assert "runs 1 and 2 of the sweep differ in this" in jobrun(job, "--sweep", axis, status=2).err
    assert not (jobrun.folder / "runs").exists()


def test_the_ranks_can_be_swept_on_one_node_only(jobrun):
    words = [jobrun.job("print(ctx.world_size)"), "--sweep", "launch.ranks_per_node=[1,3]"]
    assert jobrun(*words).out == "1\n3\n"
    err = jobrun("--nodes", 2, "--rendezvous", "tcp://127.0.0.1:1", *words, status=2).err
    assert "launch.ranks_per_node: runs 1 and 2 of the sweep differ" in err
    job = jobrun.job("", 'sweep = { ["launch.ranks_per_node"] = { 1, 3 } }')
    assert (
        "differ in this" in jobrun(job, env={"RANK": "0", "WORLD_SIZE": "1", "TORCHELASTIC_RUN_ID": "1"}, status=2).err
    )


@pytest.mark.parametrize(
    "words, configure",
    [
        (["--sweep", "batch_size=[1,2]"], "opt.batch_size = 5"),
        (["--sweep", "batch-size=[1,2]", "batch_size=5"], ""),
        (["--sweep", "model.depth=[1,2]", "--sweep", "model=[{width: 1}, {width: 2}]"], ""),
    ],
)
def test_an_axis_that_changes_nothing_is_named(jobrun, words, configure):
    job = jobrun.job("", "batch_size = 0, model = { depth = 0 }", configure=configure)
    assert jobrun("show", job, *words).err.count("every run gets the same value") == 1
    assert jobrun("show", job, "--sweep", "model.depth=[1,2]", "--sweep", "seed=[1,1,2]").err == ""


@pytest.mark.parametrize(
    "loss, unread",
    [
        ("ctx.opt.a / 7", ["b"]),
        ("0.3", ["a", "b"]),
        ("ctx.opt.a / 7 + ctx.opt.b", []),
        ("ctx.opt.a == 2 and ctx.opt.b == 2 and 0.3 + 1e-15 or 0.3", []),
        ("1", []),
    ],
)
def test_an_axis_that_changes_no_metric_is_named(jobrun, loss, unread):
    job = jobrun.job(f"ctx:log_metrics(1, {{ loss = {loss} }})", "a = 0, b = 0, sweep = { a = { 1, 2 }, b = { 1, 2 } }")
    assert re.findall(r"differ only in '(.*)' end with the same metrics", jobrun.run(1, job).err) == unread


def test_runs_that_find_another_runs_checkpoint_and_train_nothing_are_named(jobrun):
    body = (
        "if not io.open(ctx.opt.out) then ctx:log_metrics(1, { loss = ctx.opt.a / 7 }); io.open(ctx.opt.out, 'w') end"
    )
    job = jobrun.job(body, "a = 0, out = 'last.pt', sweep = { a = { 1, 2, 3 } }")
    assert "2 runs (2 and 3) succeeded without metrics" in jobrun.run(1, job).err
    assert "warning" not in jobrun(job, "-n", "1", "out=${run:dir}/last.pt").err
