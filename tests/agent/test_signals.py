"""Which of a program's processes get a signal, and who is waited for."""

import os
import signal
import sys
from pathlib import Path

import pytest
from harness import needs_slurm, needs_torch, wait_until
from hook_jobs import shell_job


def start(jobrun, *words, ranks=1, grace=1000):
    process = jobrun.start("exec", "-n", ranks, "--dir", jobrun.dir, "--grace", grace, *words)
    jobrun.wait_for_logs(ranks)
    return process


def is_idle(pid):
    status = Path(f"/proc/{pid}/status").read_text()
    return "State:\tS" in status and f"ShdPnd:\t{0:016}" in status


def test_a_stage_that_follows_one_that_polled_gets_the_signal(jobrun):
    second = jobrun.write("second.py", "import time; print('ready', flush=True); time.sleep(1000)")
    process = start(
        jobrun, "sh", "-c", f"{sys.executable} -c 'import jobrun; jobrun.should_stop()'; {sys.executable} {second}"
    )
    process.terminate()
    jobrun.finish(process, 143)


def start_preparing(jobrun):
    prepare = 'os.execute "touch preparing; until [ -e go ]; do sleep 0.02; done"'
    process = jobrun.start("--dir", jobrun.dir, shell_job(jobrun, "sleep 0.3; echo ran", prepare=prepare))
    wait_until((jobrun.folder / "preparing").exists)
    return process


def test_a_users_signal_during_prepare_is_not_kept_for_the_ranks(jobrun):
    process = start_preparing(jobrun)
    process.send_signal(signal.SIGUSR2)
    for pid in process.pid, jobrun.status()["pid"]:
        wait_until(lambda pid=pid: is_idle(pid), "the signal to be taken")
    jobrun.write("go", "")
    assert jobrun.finish(process).out == "ran\n"


def test_the_stop_signal_during_prepare_stops_the_job(jobrun):
    process = start_preparing(jobrun)
    process.send_signal(signal.SIGUSR1)
    assert jobrun.finish(process, 128 + signal.SIGUSR1).out == ""
    assert jobrun.status()["state"] == "stopped"
