"""Whether a run is still going."""

import os
import shutil
import signal

import pytest
from harness import needs_root, wait_until
from run_records import state

WAITS = 'print "ready"; ctx:sleep(ctx.resumed and 0 or 1000)'
ELSEWHERE = ["unshare", "--uts", "--net", "sh", "-c", 'echo elsewhere >/proc/sys/kernel/hostname && exec "$@"', "-"]


def test_a_live_run_is_known_here_without_its_lock(jobrun, network_disk):
    live, blind = jobrun.start("--dir", jobrun.dir, jobrun.job(WAITS)), network_disk("/none")
    jobrun.wait_for_logs(1)
    assert state(jobrun, wrapper=blind) == "running"
    assert "still running" in jobrun("resume", jobrun.dir, wrapper=blind, status=2).err
    live.terminate()
    jobrun.finish(live, 143)


def test_the_heartbeat_goes_on_after_a_restart(jobrun):
    job = jobrun.job('if ctx.attempt == 0 then ctx:sleep(0.5); error "again" end; print "ready"; ctx:sleep(1000)')
    live = jobrun.start("--heartbeat-timeout", 1, "--max-restarts", 1, "--dir", jobrun.dir, job)
    jobrun.wait_for_logs(1)
    status = jobrun.dir / "status.json"
    written = status.stat().st_mtime
    wait_until(lambda: status.stat().st_mtime > written + 0.5, "the heartbeat")
    live.terminate()
    jobrun.finish(live, 143)


def test_a_copy_of_a_live_run_is_not_live(jobrun):
    live = jobrun.start("--dir", jobrun.dir, jobrun.job(WAITS))
    jobrun.wait_for_logs(1)
    jobrun("resume", shutil.copytree(jobrun.dir, jobrun.folder / "copy"))
    live.terminate()
    jobrun.finish(live, 143)


class TestOnAnotherHostWhoseLocksAreInvisible:
    pytestmark = needs_root

    @pytest.fixture
    def start(self, jobrun, network_disk):
        def start(timeout, env=None):
            words = ["--heartbeat-timeout", timeout, "--dir", jobrun.dir, jobrun.job(WAITS)]
            process = jobrun.start(*words, wrapper=[*ELSEWHERE, *network_disk("/none")], env=env)
            jobrun.wait_for_logs(1)
            return process, jobrun.pid_of("jobrun:node")

        return start

    def kill(self, jobrun, process, supervisor):
        process.send_signal(signal.SIGSTOP)
        os.kill(supervisor, signal.SIGKILL)
        process.kill()
        jobrun.finish(process, -9)
        wait_until(lambda: not jobrun.processes())

    def test_a_live_run_is_running_and_is_not_resumed(self, jobrun, start):
        process, _ = start(8)
        assert state(jobrun) == "running"
        assert "still running on elsewhere" in jobrun("resume", jobrun.dir, status=2).err
        assert jobrun.status()["attempts"] == 1
        process.terminate()
        jobrun.finish(process, 143)

    def test_a_run_whose_heartbeat_has_stopped_has_died_and_is_resumed(self, jobrun, start):
        self.kill(jobrun, *start(1))
        wait_until(lambda: state(jobrun) == "died")
        assert "may still be going on elsewhere" in jobrun("resume", jobrun.dir).err
        assert state(jobrun) == "succeeded"

    def test_a_requeue_needs_no_watching(self, jobrun, start):
        self.kill(jobrun, *start(60, {"SLURM_JOB_ID": "7"}))
        assert "watching" not in jobrun("resume", jobrun.dir, env={"SLURM_JOB_ID": "7", "SLURM_RESTART_COUNT": "1"}).err

    def test_a_host_that_was_frozen_gives_way(self, jobrun, start):
        process, supervisor = start(1)
        process.send_signal(signal.SIGSTOP)
        os.kill(supervisor, signal.SIGSTOP)
        jobrun("resume", jobrun.dir)
        taken_over = jobrun.status()
        os.kill(supervisor, signal.SIGCONT)
        process.send_signal(signal.SIGCONT)
        assert "has taken over" in jobrun.finish(process, 1).err
        assert jobrun.status() == taken_over
