"""What is left of a job when a node goes away, or is told to."""

import contextlib
import json
import os
import signal
from pathlib import Path

import pytest
from cluster import free_port, run_nodes, start_nodes
from harness import needs_mpi, wait_until
from jobs import LOOP
from other_launchers import MPIRUN


def test_a_sweep_ends_with_a_lost_node_and_its_runs_can_be_resumed(jobrun):
    job, rendezvous = jobrun.job(LOOP + "; ctx:print(ctx.opt.n)", "n = 0"), f"tcp://127.0.0.1:{free_port()}"
    leader, follower = start_nodes(jobrun, (1, 1), job, "--dir", "sweep", "--sweep", "n=[1,2,3]", rendezvous=rendezvous)
    wait_until(lambda: any("ready" in log.read_text() for log in jobrun.folder.glob("sweep/*/rank1.log")))
    follower.kill()
    err = jobrun.finish(leader, 1).err
    assert "the sweep ends, since a node is missing" in err
    assert err.endswith("1    1  failed (1)\n2    2  not started\n3    3  not started\n")
    jobrun.write("enough", "")
    nodes = run_nodes(jobrun, (1, 1), "sweep", command=["resume"], rendezvous=rendezvous)
    assert nodes[1].out == "[rank 1] 1\n[rank 1] 2\n[rank 1] 3\n"
    assert [run["attempts"] for run in json.loads(jobrun("status", "--json", "sweep").out)] == [2, 1, 1]


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGUSR1])
def test_a_stop_on_a_node_that_has_joined_ends_the_wait_for_the_others(jobrun, number):
    leader, follower = start_nodes(jobrun, (1, 1, 1), jobrun.job(""), only=[0, 1])
    while "waiting for node 2 of 3" not in follower.stderr.readline():
        assert follower.poll() is None
    follower.send_signal(number)
    for node in leader, follower:
        assert "asked to stop while waiting for node 2" in jobrun.finish(node, 128 + number).err


@pytest.mark.parametrize("index", [0, 1])
def test_the_stop_signal_ends_the_wait_of_a_node_that_is_alone(jobrun, index):
    (node,) = start_nodes(jobrun, (1, 1), jobrun.job(""), "--stop-signal", "USR2", only=[index])
    while "waiting for node" not in node.stderr.readline():
        assert node.poll() is None
    node.send_signal(signal.SIGUSR2)
    jobrun.finish(node, 128 + signal.SIGUSR2)


def parent_of(pid):
    return int(Path(f"/proc/{pid}/stat").read_text().rsplit(")", 1)[1].split()[1])


@needs_mpi
@pytest.mark.parametrize("launcher", MPIRUN)
def test_a_task_that_is_killed_whole_is_named_though_its_launcher_kills_the_rest(jobrun, launcher):
    job = jobrun.job('print "ready"; while true do ctx.comm:barrier(); ctx:sleep(0.02) end')
    for turn in range(4):
        jobrun.dir = jobrun.folder / f"run{turn}"
        process = jobrun.start("-q", "--dir", jobrun.dir, job, wrapper=[*MPIRUN[launcher], "-n", "6"])
        jobrun.wait_for_logs(6)
        supervisor = parent_of(jobrun.pid_of("jobrun:rank4"))
        pids = [parent_of(supervisor), supervisor]
        for pid in reversed(pids) if turn % 2 else pids:
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        jobrun.finish(process, None)
        wait_until(lambda: not jobrun.processes(), "the processes to end")
        assert jobrun.status()["state"] == "failed"
        assert jobrun.status()["cause"].items() >= {"rank": 4, "kind": "node"}.items()
