"""A sweep is a thing on disk: `status` and `resume` take its folder."""

import json
import shutil
import signal
import tempfile
from pathlib import Path

import pytest
from cluster import free_port, own_disk, run_nodes
from harness import AS_A_USER, needs_root, wait_until

# Run 2 waits until there is a file `go`.
WAITS = """
    command: [sh, -c, 'echo $0 $1 $JOBRUN_RESUMED >> ran; [ $0 != 2 ] || until [ -e go ]; do touch ready; sleep 0.02; done', "${x}", "${y}"]
    x: 0
    y: ${env:Y,a}
    sweep: {x: [1, 2, 3]}
"""


def ran(jobrun):
    return (jobrun.folder / "ran").read_text().splitlines()


def statuses(jobrun, **options):
    return json.loads(jobrun("status", "--json", jobrun.dir, **options).out)


def start_until_run_2(jobrun, *words, **options):
    (jobrun.folder / "ready").unlink(missing_ok=True)
    process = jobrun.start(*(words or ["--dir", jobrun.dir, jobrun.write("c.yaml", WAITS)]), **options)
    wait_until((jobrun.folder / "ready").exists, "run 2")
    return process


def stop_in_run_2(jobrun, *words, **options):
    process = start_until_run_2(jobrun, *words, **options)
    process.terminate()
    return jobrun.finish(process, 143)


def test_a_stopped_sweep_is_finished_once_with_its_stored_values(jobrun):
    assert f"to go on: jobrun resume {jobrun.dir}\n" in stop_in_run_2(jobrun, env={"Y": "then"}).err
    assert jobrun("status", jobrun.dir).out.splitlines() == [
        "a sweep of 3 runs: 1 succeeded, 1 stopped, 1 not started",
        "run  x  state",
        "1    1  succeeded",
        "2    2  stopped",
        "3    3  not started",
    ]
    jobrun.write("go", "")
    jobrun.write("c.yaml", WAITS.replace("[1, 2, 3]", "[7]"))
    assert jobrun("resume", jobrun.dir, env={"Y": "now"}).err.count("succeeded\n") == 3
    assert "nothing is left" in jobrun("resume", jobrun.dir).err
    assert ran(jobrun) == ["1 then 0", "2 then 0", "2 then 1", "3 then 0"]
    runs = statuses(jobrun)
    assert [(run["number"], run["settings"], run["attempts"]) for run in runs] == [
        (1, {"x": "1"}, 1),
        (2, {"x": "2"}, 2),
        (3, {"x": "3"}, 1),
    ]
    assert len({run["seed"] for run in runs}) == 1


def test_a_value_from_the_environment_stays_its_owners(jobrun):
    stop_in_run_2(jobrun, env={"Y": "token"}, umask=0o022)
    jobrun("resume", jobrun.dir / "3-x=3", umask=0o022)
    assert ran(jobrun)[2:] == ["3 token 0"]
    for name in "sweep.json", "3-x=3/config.yaml":
        assert (jobrun.dir / name).stat().st_mode & 0o777 == 0o600
    (jobrun.dir / "sweep.json").chmod(0)
    assert [run["state"] for run in statuses(jobrun, wrapper=AS_A_USER)] == ["succeeded", "stopped", "succeeded"]


def test_overrides_reach_the_runs_that_are_left_unless_they_are_swept(jobrun):
    stop_in_run_2(jobrun)
    assert "'x' is swept" in jobrun("resume", jobrun.dir, "x=5", status=2).err
    assert "no such key" in jobrun("resume", jobrun.dir, "z=5", status=2).err
    assert f"to go on: jobrun resume {jobrun.dir} y=b\n" in stop_in_run_2(jobrun, "resume", jobrun.dir, "y=b").err
    jobrun.write("go", "")
    jobrun("resume", jobrun.dir, "y=b")
    assert ran(jobrun)[2:] == ["2 b 1", "2 b 1", "3 b 0"]


def test_hooks_come_back_and_configure_does_not_run_again(jobrun):
    body = "print(ctx.opt.twice, ctx.args[1]); if ctx.opt.n == 1 and not ctx.resumed then ctx:sleep(1000) end"
    job = jobrun.job(body, "n = 0", configure='opt.twice = 2 * opt.n; assert(not io.open "go")')
    process = jobrun.start("--dir", jobrun.dir, "--sweep", "n=[1,2]", job, "--", b"\xe9")
    process.stdout.readline()
    process.kill()
    jobrun.finish(process, -9)
    wait_until(lambda: not jobrun.processes())
    jobrun.write("go", "")
    assert jobrun("resume", jobrun.dir).out == "2\t\udce9\n4\t\udce9\n"


def test_a_sweep_that_is_running_is_not_resumed(jobrun):
    process = start_until_run_2(jobrun)
    assert [run["state"] for run in statuses(jobrun)] == ["succeeded", "running", "not started"]
    assert "is still running" in jobrun("resume", jobrun.dir, status=2).err
    jobrun.write("go", "")
    jobrun.finish(process)
    assert len(ran(jobrun)) == 3


@pytest.mark.parametrize("sees_locks", [True, False])
def test_two_resumes_at_once_start_each_run_once(jobrun, sees_locks):
    stop_in_run_2(jobrun, "--dir", jobrun.dir, "--sweep", "x=[2,3,4,5,6,7]", jobrun.write("c.yaml", WAITS))
    jobrun.write("go", "")
    first = jobrun.start("resume", jobrun.dir)
    if not sees_locks:
        wait_until(lambda: len(ran(jobrun)) > 1)
        # The lock stays on the old file.
        shutil.move(shutil.copy(jobrun.dir / "sweep.json", jobrun.folder), jobrun.dir / "sweep.json")
    second = jobrun.start("resume", jobrun.dir)
    for process in first, second:
        jobrun.finish(process, None)
    assert sorted(line[0] for line in ran(jobrun)) == list("2234567")


def test_a_kill_at_any_change_of_the_disk_loses_no_run_and_repeats_none_that_finished(jobrun, injector):
    config = jobrun.write("c.yaml", "{command: [sh, -c, 'echo $0 >> ran', '${x}'], x: 0, sweep: {x: [1, 2]}}")
    trace = jobrun.folder / "trace"
    with tempfile.TemporaryDirectory(dir="/dev/shm") as disk:
        jobrun.dir = Path(disk).resolve() / "sweep"

        def run(number):
            shutil.rmtree(jobrun.dir, ignore_errors=True)
            jobrun.write("ran", "")
            jobrun.run(1, config, wrapper=[injector, trace, jobrun.dir, str(number), "kill-all"], status=None)
            wait_until(lambda: not jobrun.processes())

        run(0)
        calls = trace.read_text().splitlines()
        changes = [n for n, call in enumerate(calls, 1) if {"mkdir", "rename", "create"} & set(call.split())]
        # Up to its status, run 2 only repeats the calls of run 1.
        chosen = [n for n in changes if "2-x=2" not in calls[n - 1] or "status.json" in calls[n - 1]]
        assert len(chosen) > 15
        for number in chosen:
            run(number)
            finished = [
                path.parent.name[0] for path in jobrun.dir.glob("*/status.json") if "succeeded" in path.read_text()
            ]
            jobrun.write("ran", "")
            if jobrun("resume", jobrun.dir, status=None).returncode != 0:
                assert not list(jobrun.dir.glob("*/")), calls[number - 1]
                jobrun.run(1, config)
            assert sorted(finished) + ran(jobrun) == ["1", "2"], calls[number - 1]


def test_a_stop_while_a_half_made_folder_is_watched_is_no_failure(jobrun):
    stop_in_run_2(jobrun)
    shutil.rmtree(jobrun.dir / "2-x=2")
    jobrun.write(jobrun.dir / "2-x=2/config.yaml", "")
    process = jobrun.start("resume", jobrun.dir)
    assert "run 2 of 3" in process.stderr.readline()
    process.terminate()
    assert jobrun.finish(process, 143).err.endswith("2    2  stopped\n3    3  not started\n")
    jobrun.write("go", "")
    jobrun("resume", jobrun.dir)
    assert [run["state"] for run in statuses(jobrun)] == ["succeeded"] * 3


def test_the_table_is_stored_and_no_two_columns_have_one_name(jobrun):
    job = jobrun.job("ctx:log_metrics(1, { lr = ctx.opt.lr / 2, state = 'warm' })", "lr = 0")
    table = "run  lr  state      step  metrics.lr  metrics.state\n1    1   succeeded  1     0.5         warm\n"
    assert jobrun.run(1, job, "--sweep", "lr=[1]").err.endswith(table)
    assert (jobrun.dir / "sweep.txt").read_text() == table
    assert jobrun("status", jobrun.dir).out.endswith(table)


def test_sweeps_may_share_a_folder(jobrun):
    stop_in_run_2(jobrun)
    jobrun("--dir", jobrun.dir, "c.yaml", "--sweep", "x=[8]")
    assert "already holds a run" in jobrun("--dir", jobrun.dir, "c.yaml", status=2).err
    jobrun.write("go", "")
    jobrun("resume", jobrun.dir)
    assert [line[0] for line in ran(jobrun)] == list("12823")
    assert [run["state"] for run in statuses(jobrun)] == ["succeeded"] * 4


@pytest.mark.parametrize(
    "old, new, message",
    [('"format": 1', '"format": 2', "a later jobrun wrote"), ('"values"', '"valves"', "sweep.json is damaged")],
)
def test_a_file_that_cannot_be_understood_is_refused(jobrun, old, new, message):
    stop_in_run_2(jobrun)
    path = jobrun.dir / "sweep.json"
    path.write_text(path.read_text().replace(old, new))
    assert message in jobrun("resume", jobrun.dir, status=2).err
    assert message in jobrun("status", jobrun.dir).err


def test_a_requeue_gives_the_runs_that_are_left_the_first_seed(jobrun):
    env, words = {"SLURM_JOB_ID": "7"}, [jobrun.write("c.yaml", WAITS)]
    stop_in_run_2(jobrun, *words, env=env)
    jobrun.write("go", "")
    for count in "12":
        jobrun(*words, env={**env, "SLURM_RESTART_COUNT": count})
    (jobrun.dir,) = jobrun.folder.glob("runs/c/*")
    assert [line[0] for line in ran(jobrun)] == list("1223")
    assert len({run["seed"] for run in statuses(jobrun)}) == 1


def test_a_submitted_sweep_is_resumed_once_slurm_has_dropped_it(jobrun):
    for name, script in ("sbatch", "echo 1"), ("squeue", "cat queue"):
        (jobrun.folder / jobrun.write(f"bin/{name}", f"#!/bin/sh\n{script}\n")).chmod(0o755)
    jobrun.env["PATH"] = f"{jobrun.folder}/bin:{jobrun.env['PATH']}"
    jobrun("submit", "--dir", jobrun.dir, jobrun.write("c.yaml", WAITS), "--sweep", "x=[1,3]")
    assert jobrun("status", jobrun.dir).out.startswith("a sweep of 2 runs: 2 submitted\nrun  x ")
    jobrun.write("queue", f"2 {jobrun.dir}/job.sbatch\n")
    assert "1 died" in jobrun("status", jobrun.dir).out
    assert "Slurm still has the sweep" in jobrun("resume", jobrun.dir, status=2).err
    jobrun.write("queue", "")
    jobrun("resume", jobrun.dir)
    assert ran(jobrun) == ["1 a 0", "3 a 0"]


@pytest.mark.parametrize("has_own_disk", [False, pytest.param(True, marks=needs_root)])
def test_a_sweep_of_several_nodes_is_resumed_on_each(jobrun, has_own_disk):
    for name in "mount", "disk":
        (jobrun.folder / name).mkdir()
    wrappers = [[], own_disk(jobrun.folder / "disk", jobrun.folder / "mount") if has_own_disk else []]
    body = f"""
        if ctx.opt.n == 2 and not ctx.resumed then
          if ctx.rank == 0 then os.execute "kill -{signal.SIGTERM.value} $PPID" end
          ctx:sleep(1000)
        end
        ctx:print(ctx.comm:allreduce(ctx.opt.n))
    """
    options = {"wrappers": wrappers, "rendezvous": f"tcp://127.0.0.1:{free_port()}"}
    words = ["--dir", "mount/s", jobrun.job(body, "n = 0"), "--sweep", "n=[1,2,3]"]
    run_nodes(jobrun, (1, 1), *words, status=143, **options)
    nodes = run_nodes(jobrun, (1, 1), "mount/s", command=["resume"], **options)
    assert nodes[1].out == "[rank 1] 4\n[rank 1] 6\n"
