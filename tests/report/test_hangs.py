"""What jobrun says of a job that hangs."""

import re

import pytest
from cluster import run_nodes
from jobs import IDLE, STRAGGLER


@pytest.mark.parametrize(
    "absence",
    [
        "while true do end",
        "ctx:sleep(1000)",
        "os.execute 'sleep 1000'",
        "os.execute('kill -STOP ' .. ctx.pid)",
        "coroutine.wrap(function() while true do end end)()",
    ],
)
def test_a_hang_shows_where_the_absent_rank_is(jobrun, absence):
    err = jobrun.run(3, jobrun.job(STRAGGLER.format(absence)), "--collective-timeout", 1.5, status=124).err
    warning, report = err.split("timed out after 1.5 s")
    assert "warning: a collective has waited" in warning
    for text in warning, report:
        assert "rank 1 on " in text and "never came" in text and "job.lua:4" in text
        assert "ranks 0 and 2 wait in allreduce(4 x float32, sum) at job.lua:5" in text
    assert ("stopped by a signal" in report) == ("STOP" in absence)
    assert len(report.splitlines()) <= 15
    assert jobrun.status()["cause"]["rank"] == 1


def test_a_rank_that_has_left_its_wait_is_shown_at_that_call(jobrun):
    body = """
        ctx.comm:barrier()
        ctx:sleep(({ 0.3, 1000, 0 })[ctx.rank + 1])
        ctx.comm:allreduce(1)
    """
    job = jobrun.job(body, teardown="os.execute 'sleep 0.5'")
    report = jobrun.run(3, job, "--collective-timeout", 1.5, status=124).err.split("timed out after 1.5 s")[1]
    assert re.search(r"ranks 0 and 2 wait in allreduce.* at job.lua:4\n", report), report


def test_a_hang_is_explained_across_nodes(jobrun):
    job = jobrun.job(STRAGGLER.format("ctx:sleep(1000)"))
    for node in run_nodes(jobrun, [1, 2], job, "--collective-timeout", 1.5, status=124):
        assert "rank 1 on " in node.err and "job.lua:2: in " in node.err


@pytest.mark.parametrize("call", ["ctx.comm:barrier()", "ctx.comm:recv(tensor.zeros { 1 }, 0)"])
def test_each_side_of_a_mismatch_or_deadlock_has_its_line(jobrun, call):
    own = "ctx.comm:allreduce(1)" if "barrier" in call else "ctx.comm:recv(tensor.zeros { 1 }, 1)"
    err = jobrun.run(2, jobrun.job(f"if ctx.is_main then {own} else\n{call} end"), status=1).err
    assert "rank 0 at job.lua:2; rank 1 at job.lua:3" in err


def test_a_silent_job_times_out(jobrun):
    assert "stall_timeout" in jobrun.run(2, jobrun.job(IDLE), "--stall-timeout", 0.2, status=124).err
