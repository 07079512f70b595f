"""`jobrun exec`, with shells, plain Python and real PyTorch."""

import json
import os
import pty
import signal
import socket
import subprocess
import sys

import pytest
from cluster import free_port
from harness import PEERS, ROOT, needs_mpi, needs_root, needs_torch, wait_until

DUMP = """
    import json, os, sys
    json.dump({"argv": sys.argv[1:], **os.environ}, open(f"{os.environ.get('OUT', 'out')}{os.environ['RANK']}.json", "w"))
"""
# These scripts leave by os._exit, also after an error: gloo's threads can deadlock while Python shuts down.
GLOO = """
    import atexit, os, sys, time, torch, torch.distributed as dist
    dist.init_process_group("gloo")
    atexit.register(os._exit, 1)
    rank = dist.get_rank()
    def total():
        t = torch.ones(1); dist.all_reduce(t); return int(t)
    def leave():
        dist.barrier(); os._exit(0)
"""


def dumps(jobrun, count, name="out"):
    return [json.loads((jobrun.folder / f"{name}{rank}.json").read_text()) for rank in range(count)]


def last_line(process):
    return process.out.splitlines()[-1]


@pytest.fixture
def torch(jobrun):
    jobrun.env["PYTHON_EXEC"] = str(PEERS / "python")
    return jobrun


def start_two_nodes(jobrun, *words, wrappers=((), ()), host="127.0.0.1"):
    flags = ["--nnodes", 2, "--master_addr", host, "--master_port", free_port()]
    return [jobrun.start("exec", *flags, "--node_rank", node, *words, wrapper=wrappers[node]) for node in (0, 1)]


def test_everything_after_the_program_is_untouched(jobrun):
    words = ["--log", "x", "--r=16", "--help", "-n", "3", "--", "${a}", "$(touch x) *", "", b"\xff"]
    jobrun("exec", "--nproc", 2, jobrun.write("dump.py", DUMP), *words)
    assert [dump["argv"] for dump in dumps(jobrun, 2)] == [[*words[:-1], "\udcff"]] * 2


@pytest.mark.parametrize("spelling, flag", [("hyphen", "--local-rank"), ("underscore", "--local_rank")])
def test_the_local_rank_is_passed_on_request(jobrun, spelling, flag):
    jobrun("exec", "-n2", "--pass-local-rank", spelling, jobrun.write("dump.py", DUMP), "a")
    assert dumps(jobrun, 2)[1]["argv"] == [f"{flag}=1", "a"]


def test_modules_pet_variables_and_harmless_flags(jobrun):
    jobrun.write("dump.py", DUMP)
    env = {
        "PET_NPROC_PER_NODE": "3",
        "PET_ROLE": "a",
        "PET_MODULE": "1",
        "PET_NO_PYTHON": "0",
        "TORCHELASTIC_USE_AGENT_STORE": "True",
    }
    jobrun(
        "exec",
        "--standalone",
        "--role=b",
        "--monitor_interval",
        1,
        "--nnodes",
        "1:1",
        "--log-dir",
        "logs",
        "dump",
        env=env,
    )
    assert dumps(jobrun, 3)[2].items() >= {"WORLD_SIZE": "3", "ROLE_NAME": "b", "OMP_NUM_THREADS": "1"}.items()
    assert "TORCHELASTIC_USE_AGENT_STORE" not in dumps(jobrun, 1)[0]
    assert len(list(jobrun.folder.glob("logs/*/rank?.log"))) == 3


@pytest.mark.parametrize(
    "words, expected",
    [
        (["--nnodes", "1:4", "true"], "elastic"),
        (["--rdzv-backend", "etcd", "true"], "not supported"),
        (["--virtual-local-rank", "true"], "CUDA_VISIBLE_DEVICES"),
        (["--nprocs-per-node", "2", "true"], "did you mean --nproc-per-node?"),
        (["--nproc-per-node", "xpu", "true"], "a number from 1 to 1024"),
        (["--tee", "4", "true"], "--tee takes 0 to 3"),
        (["absent.py"], "there is no 'absent.py'"),
        (["-n", "2"], "no program given"),
    ],
)
def test_what_is_not_supported_is_refused_with_the_reason(jobrun, words, expected):
    assert expected in jobrun("exec", *words, status=2).err


@needs_torch
def test_every_flag_of_torchrun_is_known_and_documented(jobrun):
    usage = subprocess.run([PEERS / "torchrun", "--help"], capture_output=True, text=True).stdout.split("\n\n")[0]
    flags = {word.strip("[]") for word in usage.split() if word.startswith("[--")}
    assert len(flags) > 20
    for flag in flags:
        assert "unknown flag" not in jobrun("exec", flag, status=2).err
        assert f"`{flag}`" in (ROOT / "docs/exec.md").read_text()


@pytest.mark.parametrize(
    "flags, out, err",
    [
        ([], ["[rank 0] o", "[rank 1] o"], ["[rank 0] e", "[rank 1] e"]),
        (["-r", "3"], [], []),
        (["--redirects", "0:1,1:2"], ["[rank 1] o"], ["[rank 0] e"]),
        (["-r3", "--tee", "1", "--local-ranks-filter", "1"], ["[rank 1] o"], []),
        (
            ["--log-line-prefix-template", "${role_name}${local_rank}:"],
            ["default0:o", "default1:o"],
            ["default0:e", "default1:e"],
        ),
    ],
)
def test_flags_choose_what_is_shown_and_the_logs_get_all(jobrun, flags, out, err):
    result = jobrun("exec", "-q", "-n", 2, "--dir", jobrun.dir, *flags, "sh", "-c", "echo o; echo e >&2")
    assert (sorted(result.out.splitlines()), sorted(result.err.splitlines())) == (out, err)
    assert sorted(jobrun.log(1).split()) == ["e", "o"]


def test_sparks_launch_script(jobrun):
    words = [
        "--main_py_relpath",
        jobrun.write("main.py", DUMP),
        "--device",
        "x",
        "--num_nodes=1",
        "--ngpu_per_node",
        2,
        "--bs = 4  --sbn --tag= a",
    ]
    err = jobrun("exec", *words).err
    assert dumps(jobrun, 2)[1]["argv"] == ["--local_rank=1", "--device", "x", "--bs=4", "--sbn=1", "--tag=a"]
    assert "initial arguments: --device x '--bs = 4" in err
    assert "final arguments: --device x --bs=4 --sbn=1" in err
    waiting = jobrun.start("exec", *words[:2], "--num_nodes=2", "--node_rank=1", "--master_address=127.0.0.1")
    assert "tcp://127.0.0.1:30001" in next(line for line in waiting.stderr if "waiting" in line)
    waiting.terminate()
    jobrun.finish(waiting, 143)


def test_a_busy_port_gives_one_line(jobrun):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        err = jobrun("exec", "--master-port", taken.getsockname()[1], "true", status=2).err
    assert err.count("\n") == 1
    assert "Address already in use" in err


def test_with_c10d_nodes_get_their_ranks_as_they_arrive(jobrun):
    flags = [
        "--nnodes",
        3,
        "--nproc-per-node",
        2,
        "--rdzv-backend",
        "c10d",
        "--rdzv-endpoint",
        f"localhost:{free_port()}",
        "--rdzv-id",
        5,
    ]
    script = jobrun.write("dump.py", DUMP)
    for node in [jobrun.start("exec", *flags, script) for _ in range(3)]:
        jobrun.finish(node)
    assert [(dump["GROUP_RANK"], dump["LOCAL_RANK"]) for dump in dumps(jobrun, 6)] == [
        (str(rank // 2), str(rank % 2)) for rank in range(6)
    ]


@needs_torch
def test_ranks_get_what_torchrun_gives_them(torch):
    words = [
        "--nproc-per-node=2",
        "--max-restarts=1",
        "--rdzv-id=x",
        f"--master-port={free_port()}",
        torch.write("dump.py", DUMP),
        "--lr",
        "1",
    ]
    subprocess.run([PEERS / "torchrun", *words], cwd=torch.folder, env={**torch.env, "OUT": "theirs"}, check=True)
    torch("exec", *words, env={"OUT": "ours"})
    for ours, theirs in zip(dumps(torch, 2, "ours"), dumps(torch, 2, "theirs")):
        differing = {name for name in theirs if ours.get(name) != theirs[name]}
        # MKL's and torchrun's own bookkeeping, and a store that only torchrun has.
        assert {name for name in differing if not name.startswith(("KMP_", "__KMP", "_"))} <= {
            "OUT",
            "PWD",
            "TORCHELASTIC_ERROR_FILE",
            "TORCHELASTIC_USE_AGENT_STORE",
            "TORCHELASTIC_SIGNALS_TO_HANDLE",
        }


@needs_torch
def test_the_pytorch_example_trains_from_its_description(torch):
    torch.env["PATH"] = f"{PEERS}:{torch.env['PATH']}"
    torch("init", "--python", ".")
    torch("--dir", torch.dir, "config.lua")
    losses = [json.loads(line)["loss"] for line in (torch.dir / "metrics.jsonl").read_text().splitlines()]
    assert losses[-1] < losses[0] / 10


@needs_torch
def test_ten_jobs_at_once_need_no_port(torch):
    script = torch.write("train.py", GLOO + "    assert total() == 2; leave()")
    for job in [torch.start("exec", "-n", 2, script, wrapper=["nice"]) for _ in range(10)]:
        torch.finish(job)


@needs_torch
def test_two_nodes_restart_with_a_fresh_store(torch):
    script = torch.write(
        "train.py",
        GLOO
        + """\
    attempt = int(os.environ["TORCHELASTIC_RESTART_COUNT"])
    assert total() == 2 and (rank == 0 or attempt == 2)
    print(attempt, total(), flush=True); leave()
    """,
    )
    assert [last_line(torch.finish(node)) for node in start_two_nodes(torch, "--max-restarts", 2, script)] == [
        "[rank 0] 2 2",
        "[rank 1] 2 2",
    ]


@needs_torch
@needs_root
def test_gloo_takes_the_interface_that_reaches_the_leader(torch, network):
    script = torch.write(
        "train.py",
        GLOO + '    print(os.environ["GLOO_SOCKET_IFNAME"], os.environ["MASTER_ADDR"], total(), flush=True); leave()',
    )
    nodes = start_two_nodes(torch, script, wrappers=network.wrappers, host="192.0.2.1")
    assert [last_line(torch.finish(node)) for node in nodes] == [f"[rank {rank}] wire 192.0.2.1 2" for rank in (0, 1)]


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


TRAPS = """
    import os, signal, sys, time
    for number in signal.SIGUSR1, signal.SIGUSR2: signal.signal(number, lambda n, _: print(signal.Signals(n).name))
    signal.signal(signal.SIGTERM, lambda *_: (time.sleep(1), print("saved"), sys.exit(0)))
    print("ready")
    while not (os.path.exists("fail") and os.environ["RANK"] == "1"): time.sleep(0.02)
    os._exit(3)
"""


@pytest.mark.parametrize("grace, saved", [(10, True), (0.2, False)])
@pytest.mark.parametrize("ending", ["term", "failure"])
def test_user_signals_are_forwarded_and_a_program_has_its_grace(jobrun, grace, saved, ending):
    process = jobrun.start("exec", "-n", 2, "--dir", jobrun.dir, "--grace", grace, jobrun.write("train.py", TRAPS))
    jobrun.wait_for_logs(2)
    for number in signal.SIGUSR1, signal.SIGUSR2:
        process.send_signal(number)
        jobrun.wait_for_logs(2, number.name)
    process.terminate() if ending == "term" else jobrun.write("fail", "")
    assert ("raise launch.grace" in jobrun.finish(process, 143 if ending == "term" else 3).err) != saved
    assert jobrun.log(0).split() == ["ready", "SIGUSR1", "SIGUSR2"] + ["saved"] * saved


def test_pdb_works_on_the_chosen_rank_and_pauses_the_stall_timer(jobrun):
    script = """
        import os, sys, time
        if os.environ["RANK"] == "1":
            sys.stderr.write("\\r50%"); time.sleep(0.2); sys.stderr.write("\\r100%\\n")
            breakpoint()
        print("read", repr(sys.stdin.read(0) if os.environ["RANK"] == "1" else sys.stdin.read()))
    """
    master, slave = pty.openpty()
    # Rank 0 writes to its log until the prompt is there, so that a slow start of Python is no stall.
    ticks = '[ "$RANK" = 1 ] || until [ -e prompted ]; do echo >&2; sleep 0.1; done &'
    program = ["sh", "-c", f"{ticks} {sys.executable} -u {jobrun.write('train.py', script)}; wait"]
    words = ["exec", "-n", 2, "--stdin", 1, "--stall-timeout", 1.5, "--redirects", "0:2", *program]
    process = jobrun.start(*words, stdin=slave, stdout=slave, stderr=slave)
    os.set_blocking(master, False)
    shown = bytearray()

    def has_shown(text):
        try:
            shown.extend(os.read(master, 65536))
        except BlockingIOError:
            return text in shown

    wait_until(lambda: has_shown(b"[rank 1] (Pdb) "), "the prompt")
    jobrun.write("prompted", "")
    assert b"\r[rank 1] 50%\r" in shown
    with pytest.raises(subprocess.TimeoutExpired):
        process.wait(2.5)
    os.write(master, b"p 6 * 7\nc\n")
    jobrun.finish(process)
    wait_until(lambda: has_shown(b"42") and b"[rank 0] read ''" in shown)
    for end in master, slave:
        os.close(end)


@needs_mpi
@needs_torch
@pytest.mark.parametrize("mpirun", [["mpirun.mpich"], ["mpirun.openmpi", "--allow-run-as-root", "--oversubscribe"]])
def test_pytorch_starts_under_mpirun_on_one_node(torch, mpirun):
    torch("exec", torch.write("train.py", GLOO + "    assert total() == 2; leave()"), wrapper=[*mpirun, "-n", "2"])
