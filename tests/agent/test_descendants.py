"""No process outlives its job. The fixture checks that after each test."""

import os
import signal
import time

import pytest
from harness import wait_until
from jobs import CHILDREN, IDLE, start_idle


@pytest.mark.parametrize(
    "others",
    [
        "ctx.comm:barrier()",
        "ctx:sleep(1000)",
        "while true do end",
        'os.execute "sleep 1000"',
        "while true do pcall(ctx.sleep, ctx, 1) end",
    ],
)
@pytest.mark.parametrize(
    "failure, status", [('error "x"', 1), ("os.exit(7)", 7), ('os.execute("kill -SEGV " .. ctx.pid)', 139)]
)
def test_the_first_failure_ends_every_rank_and_descendant(jobrun, others, failure, status):
    job = jobrun.job(f"{CHILDREN} ctx.comm:barrier(); if ctx.rank == 1 then {failure} else {others} end")
    assert "rank 1 on " in jobrun.run(3, job, status=status).err
    assert jobrun.status().items() >= {"state": "failed", "exit_code": status}.items()
    assert jobrun.status()["cause"]["rank"] == 1


def test_descendants_end_with_a_job_that_succeeds(jobrun):
    jobrun.run(2, jobrun.job(CHILDREN, configure=CHILDREN, finish=CHILDREN))
    assert not jobrun.processes()


def test_descendants_of_a_config_that_is_refused_end_too(jobrun):
    jobrun(jobrun.write("c.lua", CHILDREN + "return 1"), status=2)
    assert not jobrun.processes()


@pytest.mark.parametrize("victim", ["jobrun", "jobrun:node", "jobrun:rank1"])
def test_sigkill_to_any_process_leaves_nothing(jobrun, victim):
    process = start_idle(jobrun)
    os.kill(jobrun.pid_of(victim), signal.SIGKILL)
    jobrun.finish(process, -9 if victim == "jobrun" else 137)
    wait_until(lambda: not jobrun.processes(), "the processes to end")
    assert jobrun.status()["exit_code"] == 137
    assert victim != "jobrun:rank1" or "which jobrun did not send" in process.err


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGINT])
def test_a_signal_during_start_up_leaves_nothing(jobrun, number):
    job = jobrun.job(CHILDREN + IDLE)
    for delay in range(30):
        process = jobrun.start("-n", 4, job, start_new_session=True)
        time.sleep(delay * 0.0005)
        os.killpg(process.pid, number)
        assert jobrun.finish(process, None).returncode in (-number, 128 + number)
        wait_until(lambda: not jobrun.processes(), "the processes to end")


def test_a_failing_command_ends_its_peers_and_their_children(jobrun):
    script = 'setsid sleep 1000 & if [ "$RANK" = 1 ]; then sleep 0.1; exit 3; fi; sleep 1000'
    jobrun.run(3, jobrun.write("c.lua", f"return {{ command = {{ 'sh', '-c', [[{script}]] }} }}"), status=3)
    assert jobrun.status()["cause"]["rank"] == 1
