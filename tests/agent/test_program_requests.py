"""What `import jobrun` asks of the other ranks, in a program: the agents answer it."""

import contextlib
import json
import os
import signal
import sys

import pytest
from cluster import run_nodes, start_nodes
from hook_jobs import table_of

POLLS = """
    import jobrun, time
    calls = 1
    while not jobrun.should_stop():
        if calls == 1: print("ready", flush=True)
        calls += 1
        time.sleep(0.001 * (1 + jobrun.rank))
    assert jobrun.should_stop()
    print(calls)
"""


def command(jobrun, script):
    return jobrun.write("job.yaml", f"command: [{sys.executable}, {jobrun.write('train.py', script)}]")


@pytest.mark.parametrize("counts, asked", [((3,), 0), ((1, 2), 0), ((1, 2), 1)])
def test_all_ranks_stop_at_the_same_call_and_get_no_signal(jobrun, counts, asked):
    nodes = start_nodes(jobrun, counts, "--dir", jobrun.dir, command(jobrun, POLLS))
    jobrun.wait_for_logs(3)
    nodes[asked].terminate()
    for node in nodes:
        jobrun.finish(node, 143)
    assert jobrun.log(0) == jobrun.log(1) == jobrun.log(2) != "ready\n"
    assert "Traceback" not in jobrun.log(0)


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGUSR1])
@pytest.mark.parametrize("reaches", ["jobrun", "python", ""], ids=["jobrun", "the programs", "every process"])
def test_a_signal_to_any_process_is_such_a_request(jobrun, number, reaches):
    process = jobrun.start("-n", 2, "--dir", jobrun.dir, command(jobrun, POLLS))
    jobrun.wait_for_logs(2)
    # One program is enough, and its peer may be gone before a second signal is sent.
    targets = {name: pid for pid, name in jobrun.processes().items() if name.startswith(reaches)}
    for pid in targets.values():
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, number)
    jobrun.finish(process, 128 + number)
    assert jobrun.log(0) == jobrun.log(1) != "ready\n"


def test_after_a_failure_a_program_that_polls_is_ended_as_any_other(jobrun):
    script = """
        import jobrun, time
        jobrun.should_stop(); jobrun.save_result([])
        if jobrun.attempt == 0: exit(3) if jobrun.rank else time.sleep(1000)
    """
    jobrun.run(2, command(jobrun, script), "--grace", 1000, "--max-restarts", 1)


def test_a_job_hooks_success_reaches_should_stop(jobrun):
    hooks = jobrun.write("hooks.lua", "return " + table_of(on_output="job:succeed()"))
    jobrun("exec", "--dir", jobrun.dir, "--hooks", hooks, sys.executable, jobrun.write("train.py", POLLS))
    assert int(jobrun.log(0).split()[1]) > 1


def test_a_program_that_has_polled_and_goes_on_is_killed_after_the_grace(jobrun):
    job = command(jobrun, "import jobrun, time; jobrun.should_stop(); print('ready', flush=True); time.sleep(1000)")
    process = jobrun.start("-n", 2, "--dir", jobrun.dir, "--grace", 0.3, job)
    jobrun.wait_for_logs(2)
    process.terminate()
    assert "killed ranks 0 and 1, still running after 0.3 s" in jobrun.finish(process, 143).err


@pytest.mark.parametrize("counts", [(3,), (1, 2)])
def test_results_are_joined_in_the_order_of_the_ranks(jobrun, counts):
    script = "import jobrun\nfor name in 'ab': jobrun.save_result([jobrun.rank, name * 100000], name=name)"
    run_nodes(jobrun, counts, "--dir", jobrun.dir, command(jobrun, script))
    for name in "ab":
        joined = json.loads((jobrun.dir / f"{name}.json").read_text())
        assert joined == [item for rank in range(3) for item in (rank, name * 100000)]


@pytest.mark.parametrize("counts", [(2,), (1, 1)])
def test_a_rank_that_exits_without_its_part_is_named(jobrun, counts):
    job = command(jobrun, "import jobrun\nif jobrun.rank == 0: jobrun.save_result([1])")
    assert "rank 1 has exited, and every rank must make this call" in run_nodes(jobrun, counts, job, status=1)[0].err


def test_status_shows_a_programs_step(jobrun):
    script = "import jobrun, time; jobrun.log_metrics(7, {'a': 1}); jobrun.should_stop(); print('ready', flush=True); time.sleep(1000)"
    process = jobrun.start("-n", 2, "--dir", jobrun.dir, "--grace", 0, command(jobrun, script))
    jobrun.wait_for_logs(2)
    assert [rank["step"] for rank in json.loads(jobrun("status", "--json", jobrun.dir).out)["ranks"]] == [7, 7]
    process.terminate()
    jobrun.finish(process, 143)
