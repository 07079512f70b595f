"""What was written against the release keeps working, and what it stored opens whole."""

import json
import shutil
import subprocess

import pytest
from cluster import free_port, own_disk, start_nodes
from harness import PEERS, RELEASED, needs, needs_root, needs_torch

pytestmark = needs((RELEASED / ".commit").exists(), "the released commit, from `scripts/build-released`")

# The harness names the binary after its wrapper.
OLD = ["sh", "-c", 'shift; exec "$0" "$@"', RELEASED / "build/jobrun"]
EXAMPLE = [RELEASED / "configs/fashion_mnist.lua", "seed=5", "channels=4", "checkpoint_every=3"]
COUNTER = """
    local series = require("jobrun.checkpoint").series(ctx, { keep = 2 })
    local saved = series:latest()
    ctx:print("from", saved and saved.step, saved and saved.own.rank, ctx.seed, ctx.args[1])
    for step = (saved and saved.step or 0) + 1, ctx.opt.steps do
      series:save(step, { step = step }, { rank = ctx.rank })
      ctx:log_metrics(step, { loss = 1 / step })
    end
    if ctx.opt.waits and not ctx.resumed then print "ready"; while not ctx:should_stop() do ctx:sleep(0.01) end end
"""


def status_of(jobrun, folder, **options):
    return json.loads(jobrun("status", "--json", folder, **options).out)


def starts(result):
    return sorted(line.split("\t")[1:] for line in result.out.splitlines())


@pytest.mark.parametrize("state", ["succeeded", "stopped", "died"])
def test_its_runs_open_and_resume(jobrun, state):
    job = jobrun.job(COUNTER, f"seed = 7, steps = 3, waits = {str(state != 'succeeded').lower()}")
    process = jobrun.start("-n", 2, "--dir", jobrun.dir, job, "--", "é", wrapper=OLD)
    if state != "succeeded":
        jobrun.wait_for_logs(2)
        running = (jobrun.dir / "status.json").read_bytes()
        assert len(status_of(jobrun, jobrun.dir)["ranks"]) == 2
        assert "still running" in jobrun("resume", jobrun.dir, status=2).err
        process.terminate()
    jobrun.finish(process, 0 if state == "succeeded" else 143)
    if state == "died":
        (jobrun.dir / "status.json").write_bytes(running)
    assert status_of(jobrun, jobrun.dir) == status_of(jobrun, jobrun.dir, wrapper=OLD)
    assert status_of(jobrun, jobrun.dir)["state"] == state
    stored = jobrun.stored_config()
    assert starts(jobrun("resume", jobrun.dir)) == [["3", str(rank), "7", "é"] for rank in (0, 1)]
    assert jobrun.stored_config() == stored
    assert not list(jobrun.dir.glob("config.[0-9]*"))
    jobrun("resume", jobrun.dir, "steps=5")
    assert sorted(path.name for path in jobrun.dir.glob("checkpoints/*")) == ["step-4", "step-5"]
    assert status_of(jobrun, jobrun.dir).items() >= {"attempts": 3, "metrics": {"step": 5, "loss": 0.2}}.items()


def test_its_exec_resumes(jobrun):
    words = ["sh", "-c", 'echo "$JOBRUN_RESUMED $TAG $0"', "${a} b"]
    jobrun("exec", "-n", 2, "--dir", jobrun.dir, "--env", "TAG=x", *words, wrapper=OLD, umask=0o022)
    assert sorted(jobrun("resume", jobrun.dir).out.splitlines()) == [f"[rank {rank}] 1 x ${{a}} b" for rank in (0, 1)]
    assert {path.stat().st_mode & 0o777 for path in jobrun.dir.glob("config.*")} == {0o600}


def test_its_sweep_opens_and_each_run_resumes(jobrun):
    jobrun.run(1, jobrun.job(COUNTER, "seed = 7, steps = 0"), "--sweep", "steps=[1,2]", wrapper=OLD)
    runs = sorted(status_of(jobrun, jobrun.dir), key=lambda run: run["number"])
    assert [run["state"] for run in runs] == ["succeeded"] * 2
    for run in runs:
        assert starts(jobrun("resume", run["dir"], "steps=4")) == [[str(run["number"]), "0", "7", "nil"]]
        assert status_of(jobrun, run["dir"])["number"] == run["number"]


def test_its_sweep_is_resumed_as_a_whole(jobrun):
    job = jobrun.job("print(ctx.opt.n); assert(ctx.resumed or ctx.opt.n ~= 2)", "n = 0")
    jobrun.run(1, job, "--sweep", "n=[1,2,3]", wrapper=OLD, status=1)
    assert "2    n=2       failed (1)" in jobrun("status", jobrun.dir).out
    result = jobrun("resume", jobrun.dir)
    assert result.out == "2\n" and "only the runs that have folders are known" in result.err
    assert [run["state"] for run in status_of(jobrun, jobrun.dir)] == ["succeeded"] * 3


def test_the_examples_run_goes_on_as_it_would_have(jobrun):
    jobrun.run(2, *EXAMPLE, "max_steps=4", wrapper=OLD)
    before = (jobrun.dir / "weights.safetensors").read_bytes()
    assert "resuming at step 4" in jobrun("resume", jobrun.dir).out
    assert (jobrun.dir / "weights.safetensors").read_bytes() == before
    jobrun("resume", jobrun.dir, "max_steps=8")
    jobrun("-n", 2, "--dir", "unbroken", *EXAMPLE, "max_steps=8")
    losses = [status_of(jobrun, folder)["metrics"]["loss"] for folder in (jobrun.dir, "unbroken")]
    assert losses[0] == pytest.approx(losses[1], rel=1e-4)


def test_an_override_reaches_the_templates_of_its_config(jobrun):
    config = "{n: 1, twice: '${eval:n * 2}', tag: '${n}-${env:TAG}', command: [echo, '${twice}', '${tag}']}"
    jobrun.run(1, jobrun.write("c.yaml", config), env={"TAG": "then"}, wrapper=OLD)
    result = jobrun("resume", jobrun.dir, "n=5", env={"TAG": "now"})
    assert result.out == "10 1-then\n"
    assert "`tag` depends on what has changed, but stays" in result.err
    assert "no record of its templates, so twice and command followed" in result.err


def test_without_its_config_an_override_is_warned_of(jobrun):
    jobrun.run(1, jobrun.write("c.yaml", "{n: 1, command: [echo, '${n}']}"), wrapper=OLD)
    (jobrun.folder / "c.yaml").unlink()
    assert "no other value follows the change" in jobrun("resume", jobrun.dir, "n=5").err


def test_what_its_configure_may_have_set_is_warned_of(jobrun):
    jobrun.run(1, jobrun.job("", "n = 1", configure="opt.twice = opt.n * 2"), wrapper=OLD)
    assert "configure doesn't run again" in jobrun("resume", jobrun.dir, "n=5").err


def test_its_run_with_an_empty_status_goes_on(jobrun):
    words = [jobrun.job(COUNTER, "steps = 3"), "--", "word"]
    seed = starts(jobrun.run(1, *words, wrapper=OLD))[0][2]
    jobrun.write("run/status.json", "")
    assert "repeat the command that started the run" in jobrun("resume", jobrun.dir, status=2).err
    assert starts(jobrun.run(1, *words)) == [["3", "0", seed, "word"]]
    assert starts(jobrun("resume", jobrun.dir)) == [["3", "0", seed, "word"]]


def test_what_a_kill_left_of_its_save_is_found_or_swept(jobrun):
    jobrun.run(1, jobrun.job(COUNTER, "steps = 3"), wrapper=OLD)
    (jobrun.dir / "checkpoints/step-3").rename(jobrun.dir / "checkpoints/step-3.new")
    for name in "status.json.0badf00d.tmp", "checkpoints/step-2/.state.safetensors.0badf00d.tmp":
        jobrun.write(f"run/{name}", "")
    assert starts(jobrun("resume", jobrun.dir))[0][0] == "3"
    assert not list(jobrun.dir.rglob("*.tmp"))


@needs_root
def test_its_run_on_two_disks_resumes(jobrun):
    for name in "mount", "disk":
        (jobrun.folder / name).mkdir()
    wrappers, jobrun.dir = [[], own_disk(jobrun.folder / "disk", jobrun.folder / "mount")], jobrun.folder / "mount/run"
    first = ["--nodes", 2, "--rendezvous", f"tcp://127.0.0.1:{free_port()}", "--dir", jobrun.dir]
    for binary, words in (OLD, [*first, jobrun.job(COUNTER, "steps = 3")]), ([], ["resume", jobrun.dir, "steps=5"]):
        nodes = [jobrun.start(*words, "--node-rank", node, wrapper=[*wrappers[node], *binary]) for node in (0, 1)]
        results = [jobrun.finish(node) for node in nodes]
    assert [starts(result)[0][:2] for result in results] == [["3", "0"], ["3", "1"]]
    assert sorted(path.name for path in jobrun.folder.glob("disk/run/checkpoints/*")) == ["step-4", "step-5"]


@pytest.mark.parametrize(
    "config",
    ["configs/fashion_mnist.lua", "configs/experiments/wide.yaml", "configs/experiments/patch_sizes.lua"],
)
def test_its_configs_mean_the_same_and_train(jobrun, config):
    words = [RELEASED / config, "seed=1", "max_steps=2", "--dir", jobrun.dir]
    assert jobrun.show(*words) == jobrun.show(*words, wrapper=OLD)
    assert "test accuracy" in jobrun(*words).out


def test_its_other_examples_run(jobrun):
    for folder, words in ("examples", ["hello.lua"]), ("examples/inpainting", ["launch.lua"]):
        options = {"cwd": RELEASED / folder}
        results = [
            jobrun("-n", 2, "--dir", jobrun.folder / f"{words[0]}{len(wrapper)}", *words, wrapper=wrapper, **options)
            for wrapper in (OLD, [])
        ]
        old, new = (sorted(line for line in each.out.splitlines() if line.startswith("[rank")) for each in results)
        assert new == old != []


def test_its_built_in_network_runs_as_a_users_own(jobrun):
    shutil.copytree(RELEASED / "lua/networks/patchnet", jobrun.folder / "networks/patchnet")
    jobrun.run(2, *EXAMPLE, "max_steps=4")
    assert "resuming at step 4" in jobrun("resume", jobrun.dir, "max_steps=5").out


@pytest.mark.parametrize("suite", ["collectives.lua", "kernels.lua", "kit.lua", "training.lua"])
def test_its_tests_of_the_library_pass(jobrun, suite):
    assert " passed" in jobrun("-n", 2, RELEASED / "tests/lua" / suite).out


def test_its_starter_project_trains_and_its_run_resumes(jobrun):
    jobrun("init", ".", wrapper=OLD)
    assert float(jobrun("config.lua", "seed=1").out.split()[-1]) < 0.2
    jobrun("--dir", jobrun.dir, "config.lua", "steps=100", wrapper=OLD)
    assert "resuming at step 100" in jobrun("resume", jobrun.dir, "steps=200").out


@needs_torch
def test_its_pytorch_starter_project_trains(jobrun):
    jobrun("init", "--python", ".", wrapper=OLD)
    jobrun("--dir", jobrun.dir, "config.lua", env={"PATH": f"{PEERS}:{jobrun.env['PATH']}", "GLOO_SOCKET_IFNAME": "lo"})
    losses = [json.loads(line)["loss"] for line in (jobrun.dir / "metrics.jsonl").read_text().splitlines()]
    assert losses[-1] < losses[0]


@pytest.mark.parametrize(
    "source, expected", [("examples/native/networks/line.c", "y = 3.000 x + 1.000\n"), ("tests/native/probe.c", "")]
)
def test_a_native_network_built_against_its_header_runs(jobrun, source, expected):
    name = (RELEASED / source).stem
    (jobrun.folder / "networks").mkdir()
    output = jobrun.folder / f"networks/{name}.so"
    subprocess.run(["cc", "-shared", "-fPIC", f"-I{RELEASED}/include", RELEASED / source, "-o", output], check=True)
    assert expected in jobrun.run(2, jobrun.write("c.yaml", f"network: {name}")).out
    assert jobrun.status()["state"] == "succeeded"


def test_its_flags_are_all_still_there(jobrun):
    for command in [], ["exec"], ["resume"], ["show"], ["submit"], ["status"]:
        old, new = (set(jobrun("complete", *command, "--", wrapper=each).out.split()) for each in (OLD, []))
        assert new >= old > {"--help"}


@pytest.mark.parametrize("released", [0, 1])
def test_a_node_of_the_release_is_told_to_use_one_version(jobrun, released):
    wrappers = [[], []]
    wrappers[released] = ["sh", "-c", f'shift; exec {RELEASED}/build/jobrun "$@"', "sh"]
    leader, follower = start_nodes(jobrun, (1, 1), jobrun.job(""), wrappers=wrappers)
    assert "use one version" in jobrun.finish(follower, 2).err
    leader.terminate()
    jobrun.finish(leader, 143)
