"""Who may join a job, and what strangers can do to it."""

import contextlib
import random
import socket
import struct
import subprocess

import pytest
from cluster import FACTS, facts, free_port, run_nodes, start_nodes
from harness import BINARY, needs_root, wait_until
from jobs import LOOP


@pytest.mark.parametrize(
    "index, arguments, env, expected",
    [
        (0, [], {}, "it has a node 0 already"),
        (1, [], {}, "it has a node 1 already"),
        (0, ["--id", "other"], {}, "its launch.id is 'job', and this job's is 'other'"),
        (1, ["--id", "other"], {}, "its launch.id is 'job', and this job's is 'other'"),
        (1, [], {"JOBRUN_TOKEN": "guess"}, "different tokens"),
        (1, [], {"JOBRUN_TOKEN": ""}, "only one of the two has a token"),
    ],
)
def test_a_second_job_is_refused_by_name_and_the_first_is_unharmed(jobrun, index, arguments, env, expected):
    job, rendezvous = (
        jobrun.job(LOOP.replace('not io.open "enough"', 'ctx.comm:allreduce(io.open "enough" and 1 or 0) == 0')),
        f"tcp://127.0.0.1:{free_port()}",
    )
    nodes = start_nodes(jobrun, (1, 1), job, "--dir", jobrun.dir, rendezvous=rendezvous)
    jobrun.wait_for_logs(2)
    assert (
        expected
        in run_nodes(jobrun, (1, 1), job, *arguments, rendezvous=rendezvous, only=[index], env=env, status=2)[0].err
    )
    jobrun.write("enough", "")
    for node in nodes:
        jobrun.finish(node)


def test_another_version_is_refused(jobrun):
    version = jobrun("--version").out.split()[1].encode()
    other = jobrun.folder / jobrun.write(
        "other", BINARY.read_bytes().replace(version + b"\0", b"9" + version[1:] + b"\0")
    )
    other.chmod(0o755)
    wrappers = [[], ["sh", "-c", f'shift; exec {other} "$@"', "sh"]]
    leader, follower = start_nodes(jobrun, (1, 1), jobrun.job(""), wrappers=wrappers)
    assert f"it runs jobrun {version.decode()}, and this is 9" in jobrun.finish(follower, 2).err
    leader.terminate()
    jobrun.finish(leader, 143)


def test_without_a_token_the_job_starts_with_one_warning(jobrun):
    assert (
        sum(
            node.err.count("JOBRUN_TOKEN")
            for node in run_nodes(jobrun, (1, 1), jobrun.job(FACTS), env={"JOBRUN_TOKEN": ""})
        )
        == 1
    )


def listening_ports(jobrun):
    lines = subprocess.run(["ss", "-Hltnp"], capture_output=True, text=True).stdout.splitlines()
    return {
        int(line.split()[3].rsplit(":")[-1])
        for line in lines
        if any(f"pid={pid}," in line for pid in jobrun.processes())
    }


@needs_root
def test_one_node_listens_on_no_port(jobrun):
    process = jobrun.start("-n", 2, "--dir", jobrun.dir, jobrun.job(LOOP))
    jobrun.wait_for_logs(2)
    assert listening_ports(jobrun) == set()
    process.terminate()
    jobrun.finish(process, 143)


@needs_root
def test_garbage_silent_and_slow_connections_neither_stop_nor_stall_the_job(jobrun):
    rendezvous, job, draw = f"tcp://127.0.0.1:{free_port()}", jobrun.job(FACTS), random.Random(1)
    (leader,) = start_nodes(jobrun, (2, 1), job, rendezvous=rendezvous, only=[0])
    wait_until(lambda: len(listening_ports(jobrun)) == 3)
    frames = [
        struct.pack(">I", len(body)) + body
        for body in (b"", b"{" * 16000, b"s" + b"\xff" * 8, b"{s\4\0\0\0\0\0\0\0kinds\5\0\0\0\0\0\0\0hellon")
    ]
    with contextlib.ExitStack() as stack:
        for port in listening_ports(jobrun):
            for payload in [b""] * 280 + [b"\0", b"\xff" * 4, b"GET / HTTP/1.1\r\n\r\n", draw.randbytes(5000), *frames]:
                stack.enter_context(socket.create_connection(("127.0.0.1", port))).sendall(payload)
        run_nodes(jobrun, (2, 1), job, rendezvous=rendezvous, only=[1])
        jobrun.finish(leader)
    assert facts(jobrun, "sum") == [(3,)] * 3
