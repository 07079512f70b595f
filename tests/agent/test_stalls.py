"""A stalled disk, a suspended node or a rank that can't be killed never silences the supervisor."""

import contextlib
import json
import os
import signal
import subprocess
import time
import uuid
from pathlib import Path

import pytest
from cluster import run, start_nodes
from harness import needs, wait_until

FREEZER = Path("/sys/fs/cgroup/freezer")
needs_loop_disk = needs(os.geteuid() == 0 and Path("/dev/loop-control").exists(), "root and loop devices")
# Only version 1's freezer holds a process against SIGKILL, and not every machine has it.
needs_freezer = pytest.mark.skipif(not os.access(FREEZER / "tasks", os.W_OK), reason="it needs the cgroup v1 freezer")
STEPS = """
    for step = 1, math.huge do
      print(step == 1 and "ready" or step)
      if ctx.comm:allreduce(io.open "enough" and 1 or 0) > 0 then return print "last" end
      ctx:sleep(0.02)
    end
"""


class Disk:
    """A file system at `folder` that can be frozen, in a mount namespace of its own."""

    def __init__(self, folder):
        self.folder, image = folder, folder.with_suffix(".img")
        folder.mkdir()
        run("truncate", "--size=32M", image)
        run("mkfs.ext4", "-q", image)
        script = 'mount -o loop "$0" "$1" && echo up && read -r _'
        self.holder = subprocess.Popen(
            ["unshare", "--mount", "sh", "-c", script, image, folder], stdin=subprocess.PIPE, stdout=subprocess.PIPE
        )
        assert self.holder.stdout.readline() == b"up\n"
        self.enter = ["nsenter", f"--mount=/proc/{self.holder.pid}/ns/mnt", "env", "-C", str(folder.parent)]
        self.seen_from_here = Path(f"/proc/{self.holder.pid}/root{folder}")

    @contextlib.contextmanager
    def frozen(self):
        run(*self.enter, "fsfreeze", "--freeze", self.folder)
        try:
            yield
        finally:
            run(*self.enter, "fsfreeze", "--unfreeze", self.folder)


@pytest.fixture
def disk(jobrun):
    made = Disk(jobrun.folder / "disk")
    jobrun.dir = made.seen_from_here / "run"
    yield made
    made.holder.communicate()


def read_until(stream, text):
    lines = []
    while text not in "".join(lines[-1:]):
        lines.append(stream.readline())
        assert lines[-1], f"no '{text}' in {lines}"
    return "".join(lines)


@needs_loop_disk
@pytest.mark.parametrize("writes", ["", "ctx:log_metrics(step, { a = 1 })"], ids=["logs", "ranks too"])
def test_a_frozen_disk_is_a_pause(jobrun, disk, writes):
    job = jobrun.job(STEPS.replace("ctx:sleep", writes + " ctx:sleep"))
    limits = ["--heartbeat-timeout", 2, "--collective-timeout", 3, "--stall-timeout", 3]
    nodes = start_nodes(jobrun, (1, 1), job, "--dir", "disk/run", *limits, wrappers=[disk.enter] * 2)
    jobrun.wait_for_logs(2)
    with disk.frozen():
        read_until(nodes[0].stderr, "has not answered for")
        assert len(json.loads(jobrun("status", "--json", "disk/run", wrapper=disk.enter).out)["ranks"]) == 2
    jobrun.write("enough", "")
    for node in nodes:
        jobrun.finish(node)
    steps = jobrun.log(0).split()
    assert steps == ["ready", *map(str, range(2, len(steps))), "last"] == jobrun.log(1).split()


@needs_loop_disk
@pytest.mark.parametrize("limit", ["--collective-timeout", "--stall-timeout"])
def test_it_is_a_pause_for_a_job_that_prints_nothing(jobrun, disk, limit):
    job = jobrun.job("""
        print "ready"
        repeat ctx:sleep(0.01) until ctx.comm:allreduce(io.open "frozen" and 1 or 0) > 0
        ctx:log_metrics(1, { a = 1 }); ctx.comm:barrier()
    """)
    process = jobrun.start("-n", 2, "--dir", "disk/run", limit, 4, job, wrapper=disk.enter)
    jobrun.wait_for_logs(2)
    with disk.frozen():
        jobrun.write("frozen", "")
        read_until(process.stderr, "has not answered for")
    jobrun.finish(process)


@needs_loop_disk
def test_a_leader_that_waits_for_its_disk_is_not_taken_for_lost(jobrun, disk):
    job = jobrun.job('print "ready"; repeat ctx:sleep(0.01) until io.open "enough"')
    nodes = start_nodes(jobrun, (1, 1), job, "--dir", "disk/run", "--heartbeat-timeout", 1, wrappers=[disk.enter] * 2)
    jobrun.wait_for_logs(2)
    with disk.frozen():
        jobrun.write("enough", "")
        nodes[0].terminate()
        read_until(nodes[0].stderr, "the supervisor is blocked")
    assert "lost" not in jobrun.finish(nodes[1], None).err
    assert jobrun.finish(nodes[0], None).returncode == nodes[1].returncode == jobrun.status()["exit_code"]


@needs_loop_disk
def test_a_second_ctrl_c_does_not_wait_for_the_disk(jobrun, disk):
    process = jobrun.start("--dir", "disk/run", jobrun.job('print "ready"; ctx:sleep(1000)'), wrapper=disk.enter)
    jobrun.wait_for_logs(1)
    with disk.frozen():
        process.send_signal(signal.SIGINT)
        read_until(process.stderr, "the supervisor is blocked")
        process.send_signal(signal.SIGINT)
        read_until(process.stderr, "killed the supervisor")
        wait_until(lambda: process.poll() == 130, "jobrun to exit")
    wait_until(lambda: not jobrun.processes(), "the supervisor to end")


def stall_log_of_rank_1(jobrun):
    jobrun.dir.mkdir()
    os.mkfifo(jobrun.dir / "rank1.log")


def test_output_waits_for_a_log_and_none_is_lost(jobrun):
    stall_log_of_rank_1(jobrun)
    job = jobrun.job('for _ = 1, 2000 * ctx.rank do print(("x"):rep(9999)) end; ctx.comm:barrier()')
    # The search for leaks stops a rank as it exits, on a busy machine for longer than these time-outs.
    jobrun.env["ASAN_OPTIONS"] += ":detect_leaks=0"
    process = jobrun.start("-n", 2, "--dir", jobrun.dir, "--collective-timeout", 3, "--stall-timeout", 3, job)
    read_until(process.stderr, "has not answered for")
    assert len((jobrun.dir / "rank1.log").read_bytes()) == 2000 * 10000
    jobrun.finish(process)


def test_a_stop_waits_for_a_log_only_as_long_as_the_grace(jobrun):
    stall_log_of_rank_1(jobrun)
    process = jobrun.start("-n", 2, "--dir", jobrun.dir, "--grace", 1, jobrun.job('print "ready"; ctx:sleep(1000)'))
    assert process.stdout.readline() == "ready\n"
    process.terminate()
    assert "is incomplete: the disk did not answer" in jobrun.finish(process, 143).err
    assert jobrun.status()["state"] == "stopped"


def test_a_stop_after_the_ranks_have_succeeded_leaves_that_result(jobrun):
    stall_log_of_rank_1(jobrun)
    process = jobrun.start("-n", 2, "--dir", jobrun.dir, "--grace", 0, jobrun.job(""))
    read_until(process.stderr, "the ranks have ended")
    process.terminate()
    jobrun.finish(process)
    assert jobrun.status()["state"] == "succeeded"


def test_ctrl_z_on_one_node_counts_toward_no_time_out_on_another(jobrun):
    limits = ["--collective-timeout", 2, "--stall-timeout", 2]
    nodes = start_nodes(jobrun, (1, 1), jobrun.job(STEPS), "--dir", jobrun.dir, *limits)
    jobrun.wait_for_logs(2)
    nodes[1].send_signal(signal.SIGTSTP)
    time.sleep(4)
    assert "T (stopped)" in Path(f"/proc/{jobrun.pid_of('jobrun:rank1')}/status").read_text()
    nodes[1].send_signal(signal.SIGCONT)
    jobrun.write("enough", "")
    for node in nodes:
        jobrun.finish(node)


@contextlib.contextmanager
def unkillable(pid):
    group = FREEZER / f"jobrun-test-{uuid.uuid4().hex[:8]}"
    group.mkdir()
    try:
        (group / "cgroup.procs").write_text(str(pid))
        (group / "freezer.state").write_text("FROZEN")
        yield
    finally:
        (group / "freezer.state").write_text("THAWED")
        wait_until(lambda: not (group / "tasks").read_text(), "the thawed process to end")
        group.rmdir()


@needs_freezer
@pytest.mark.parametrize("restarts", [0, 1])
def test_a_rank_that_cannot_be_killed_is_reported_and_left(jobrun, restarts):
    limits = ["--collective-timeout", 2, "--grace", 1, "--max-restarts", restarts]
    process = jobrun.start("-n", 3, "--dir", jobrun.dir, *limits, jobrun.job(STEPS, finish='print "finish"'))
    jobrun.wait_for_logs(3)
    pid = jobrun.pid_of("jobrun:rank1")
    with unkillable(pid):
        result = jobrun.finish(process, 124)
    assert f"even by SIGKILL, and were left: rank 1 (pid {pid})" in result.err
    assert result.out.endswith("finish\n")
    assert ("cannot start again while rank 1 can't be ended" in result.err) == (restarts > 0)
    assert (jobrun.status()["attempts"], jobrun.status()["cause"]["rank"]) == (1, 1)


@needs_freezer
def test_a_restart_follows_once_such_a_rank_has_gone(jobrun):
    job = jobrun.job('print "ready"; while ctx.attempt == 0 do ctx:sleep(0.01); assert(not io.open "fail") end')
    process = jobrun.start("-n", 2, "--dir", jobrun.dir, "--max-restarts", 1, "--grace", 100, job)
    jobrun.wait_for_logs(2)
    with unkillable(jobrun.pid_of("jobrun:rank1")):
        jobrun.write("fail", "")
        read_until(process.stderr, "restart 1 of 1")
        time.sleep(0.5)
        assert jobrun.status()["attempts"] == 1
    jobrun.finish(process)
    assert jobrun.status()["attempts"] == 2
