"""How the nodes and ranks of `jobrun exec` find each other."""

import socket
import time

import pytest
from cluster import free_port
from harness import needs_mpi, needs_root, needs_torch
from programs import DUMP, GLOO, dumps, start_two_nodes


def last_line(process):
    return process.out.splitlines()[-1]


def test_a_busy_port_gives_one_line(jobrun):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        err = jobrun("exec", "--master-port", taken.getsockname()[1], "true", status=2).err
    assert err.count("\n") == 1
    assert "Address already in use" in err


@needs_root
def test_jobs_that_have_not_bound_their_port_yet_never_share_one(jobrun):
    # Among so few ports, chance alone would give two of the jobs the same.
    few_ports = "echo 40000 40047 >/proc/sys/net/ipv4/ip_local_port_range"
    script = f'{few_ports}; for job in $(seq 16); do "$@" & done; wait'
    program = jobrun.write(
        "hold.sh", 'echo $MASTER_PORT >>ports; until [ "$(wc -l <ports)" = 16 ]; do sleep 0.05; done'
    )
    jobrun("exec", "sh", program, wrapper=["unshare", "--net", "sh", "-ec", script, "-"])
    assert len(set((jobrun.folder / "ports").read_text().split())) == 16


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


def test_a_node_that_is_not_the_host_leaves_the_port_to_the_one_that_is(jobrun):
    flags = ["exec", "--nnodes=2", "--rdzv-backend=c10d", f"--rdzv-endpoint=localhost:{free_port()}"]
    program = ["sh", "-c", "echo $GROUP_RANK"]
    early = jobrun.start(*flags, "--rdzv-conf=is_host=0", *program)
    time.sleep(0.5)
    assert jobrun(*flags, "--rdzv-conf=is_host=1", *program).out == "[rank 0] 0\n"
    assert jobrun.finish(early).out == "[rank 1] 1\n"


@needs_torch
@pytest.mark.slow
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


@needs_mpi
@needs_torch
@pytest.mark.parametrize("mpirun", [["mpirun.mpich"], ["mpirun.openmpi", "--allow-run-as-root", "--oversubscribe"]])
def test_pytorch_starts_under_mpirun_on_one_node(torch, mpirun):
    torch("exec", torch.write("train.py", GLOO + "    assert total() == 2; leave()"), wrapper=[*mpirun, "-n", "2"])
