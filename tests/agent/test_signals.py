"""Which of a program's processes get a signal, and who is waited for."""

import os
import signal
import sys

import pytest
from harness import needs_slurm, needs_torch, wait_until
from hook_jobs import shell_job


def start(jobrun, *words, ranks=1, grace=1000):
    process = jobrun.start("exec", "-n", ranks, "--dir", jobrun.dir, "--grace", grace, *words)
    jobrun.wait_for_logs(ranks)
    return process


def test_a_stage_that_follows_one_that_polled_gets_the_signal(jobrun):
    second = jobrun.write("second.py", "import time; print('ready', flush=True); time.sleep(1000)")
    process = start(
        jobrun, "sh", "-c", f"{sys.executable} -c 'import jobrun; jobrun.should_stop()'; {sys.executable} {second}"
    )
    process.terminate()
    jobrun.finish(process, 143)
