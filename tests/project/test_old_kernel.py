"""jobrun on Linux 4.18, as far as taking its later system calls away can show."""

import os
import signal

import pytest
from cluster import run
from harness import ROOT, needs_mpi, wait_until
from other_launchers import MPIRUN


@pytest.fixture
def old_kernel(tmp_path):
    run("cc", ROOT / "tests/peers/old_kernel.c", "-o", tmp_path / "old_kernel")
    return [tmp_path / "old_kernel"]


def test_a_job_runs_tools_fails_and_restarts(jobrun, old_kernel):
    job = jobrun.job("""
        os.execute "setsid sleep 1000 &"
        local count = require("jobrun.process").run { "sh", "-c", "ls /proc/self/fd | wc -l" }
        assert(ctx.attempt == 1)
        print(ctx.comm:allreduce(tensor.ones { 100000 }):sum(), tonumber(count) < 10)
    """)
    assert jobrun.run(2, "--max-restarts", 1, job, wrapper=old_kernel).out == "200000.0\ttrue\n"


@needs_mpi
def test_attached_ranks_end_with_their_killed_launcher(jobrun, old_kernel):
    job = jobrun.job('print "ready"; ctx:sleep(1000)')
    process = jobrun.start("--dir", jobrun.dir, job, wrapper=[*old_kernel, *MPIRUN["openmpi"], "-n", "2"])
    jobrun.wait_for_logs(2)
    os.kill(process.pid, signal.SIGKILL)
    jobrun.finish(process, -9)
    wait_until(lambda: not jobrun.processes())
