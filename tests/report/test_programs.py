"""What jobrun says of a program that fails or stalls."""

import sys

import pytest
from harness import PEERS, needs_torch
from programs import GLOO, start_two_nodes


@needs_torch
@pytest.mark.parametrize("nodes", [1, 2])
def test_a_rank_that_raises_is_blamed_though_its_peers_exit_first(torch, nodes):
    script = torch.write(
        "train.py",
        GLOO
        + """\
    import socket
    def linger():
        for fd in map(int, os.listdir("/proc/self/fd")):
            try: (peer := socket.socket(fileno=os.dup(fd))).getpeername() and peer.shutdown(socket.SHUT_RDWR)
            except OSError: pass
        time.sleep(2); os._exit(1)
    total()
    if rank == 2:
        atexit.register(linger)
        raise ValueError("the root cause")
    total()
    """,
    )
    words = ["--dir", torch.dir, "-n", 4 // nodes, script]
    for node in start_two_nodes(torch, *words) if nodes == 2 else [torch.start("exec", *words)]:
        last = torch.finish(node, 1).err.splitlines()[-12:]
        assert any(line.startswith("jobrun: rank 2 on ") for line in last)
        assert "ValueError: the root cause" in last
        assert last[-1].endswith(f"{torch.dir}/rank2.log")
    assert torch.status()["cause"]["rank"] == 2


@pytest.mark.parametrize(
    "body, status, expected",
    [
        ("raise KeyError('root')", 1, "KeyError: 'root'"),
        (
            "threading.Thread(target=time.sleep, args=[1000]).start(); open('raised', 'w'); raise KeyError('root')",
            1,
            "raised an error, and did not exit",
        ),
        ("sys.exit('no data')", 1, "its last lines:\nno data"),
        ("data = b'x' * (200 << 20); os.kill(os.getpid(), 9)", 137, "which jobrun did not send; its peak memory was 2"),
        (
            "json.dump({'message': {'extraInfo': {'py_callstack': 'recorded'}}}, f := open(os.environ['TORCHELASTIC_ERROR_FILE'], 'w')); f.close(); sys.exit(5)",
            5,
            "recorded",
        ),
    ],
)
def test_the_report_says_how_a_program_failed(jobrun, body, status, expected):
    script = f"""
        import json, os, sys, threading, time, traceback
        if os.environ["RANK"] == "1":
            time.sleep(0.1); {body}
        try: raise OSError("handled")
        except OSError: os.environ["RANK"] == "2" and print("no traceback")
        while not os.path.exists("raised"): time.sleep(0.05)
        time.sleep(0.2); raise ConnectionResetError("Connection reset by peer")
    """
    err = jobrun(
        "exec", "-n", 3, "--grace", 1, "--dir", jobrun.dir, jobrun.write("train.py", script), status=status
    ).err
    assert expected in err[err.index("jobrun: rank 1 on ") :]
    assert not list(jobrun.dir.glob("*.error.json"))


@pytest.mark.parametrize("python", [sys.executable, pytest.param(PEERS / "python", marks=needs_torch)])
def test_a_stall_shows_the_odd_rank_out(jobrun, python):
    script = """
        import os, time
        def load_batch(): time.sleep(1000)
        def all_reduce(): time.sleep(1000)
        print("up")
        load_batch() if os.environ["RANK"] == "2" else all_reduce()
    """
    jobrun.write("train.py", script)
    jobrun(
        "exec",
        "-n",
        4,
        "--stall-timeout",
        2,
        "--dir",
        jobrun.dir,
        "sh",
        "-c",
        f"{python} -u train.py; true",
        status=124,
    )
    odd, rest = jobrun.status()["report"][1:3]
    assert odd.startswith("rank 2 on ") and "train.py:2: in load_batch" in odd
    assert rest.startswith("ranks 0, 1 and 3 are at:") and "train.py:3: in all_reduce" in rest


@pytest.mark.parametrize("nodes", [1, 2])
def test_a_stall_blames_a_rank_that_raised_and_hangs_in_shutting_down(jobrun, nodes):
    script = """
        import atexit, faulthandler, os, time
        if os.environ["RANK"] == "1":
            atexit.register(lambda: (faulthandler.disable(), time.sleep(1000)))
            raise ValueError("bad batch")
        print("up"); time.sleep(1000)
    """
    words = ["-n", 2 // nodes, "--stall-timeout", 3, "--dir", jobrun.dir, jobrun.write("train.py", script)]
    jobrun.env["PYTHON_EXEC"] = sys.executable
    for node in start_two_nodes(jobrun, *words) if nodes == 2 else [jobrun.start("exec", *words)]:
        assert "raised an error, and did not exit: ValueError: bad batch" in jobrun.finish(node, 124).err
    assert jobrun.status()["cause"]["rank"] == 1
