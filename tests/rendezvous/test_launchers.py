"""jobrun under torchrun, and under a launcher's variables that are set by hand."""

import os
import socket

import pytest
from cluster import FACTS, facts, free_port
from harness import PEERS, needs_torch
from other_launchers import PLACE, STEP


@needs_torch
@pytest.mark.parametrize("nodes", [1, 2])
def test_torchrun_keeps_its_master_port(jobrun, nodes):
    flags = [
        PEERS / "torchrun",
        "--no-python",
        "--nproc-per-node=2",
        f"--nnodes={nodes}",
        "--master-addr=127.0.0.1",
        f"--master-port={free_port()}",
    ]
    job = jobrun.job(FACTS)
    for agent in [jobrun.start(job, wrapper=[*flags, f"--node-rank={node}"]) for node in range(nodes)]:
        jobrun.finish(agent)
    assert facts(jobrun, *PLACE, "launcher", "sum") == [
        (rank, rank % 2, 2, rank // 2, nodes, "env", 2 * nodes) for rank in range(2 * nodes)
    ]


@pytest.mark.parametrize(
    "env, arguments, expected",
    [
        ({"RANK": "1"}, [], "RANK=1 and WORLD_SIZE is not set"),
        ({"RANK": "2", "WORLD_SIZE": "2"}, [], "RANK=2 and WORLD_SIZE=2: the rank must be below the size"),
        ({"RANK": "x", "WORLD_SIZE": "2"}, [], "RANK=x: expected a whole number"),
        ({"RANK": "0", "WORLD_SIZE": "2", "MASTER_ADDR": "localhost"}, [], "MASTER_PORT is not set"),
        (
            {"RANK": "0", "WORLD_SIZE": "2", "LOCAL_WORLD_SIZE": "2"},
            ["-n", 3],
            "asks for 3 ranks on a node, and the launcher has already started them (RANK=0, WORLD_SIZE=2",
        ),
        *(
            ({**STEP, "SLURM_STEP_NODELIST": hosts}, [], "is no list of hosts")
            for hosts in ("n[1-", "n[3-1]", "a,,b", "n[1-99999999]")
        ),
        ({}, ["--backend", "mpi"], "MPI needs its launcher"),
    ],
)
def test_contradictions_are_quoted(jobrun, env, arguments, expected):
    assert expected in jobrun(jobrun.job(""), *arguments, env=env, status=2).err


def test_a_store_that_gives_no_address_is_refused_at_once(jobrun):
    ours, theirs = socket.socketpair()
    with ours, theirs:
        ours.sendall(b"cmd=response_to_init rc=0\ncmd=my_kvsname kvsname=a\ncmd=barrier_out\ncmd=get_result value=?\n")
        env = {"PMI_RANK": "1", "PMI_SIZE": "2", "PMI_FD": str(theirs.fileno())}
        assert "is no address" in jobrun(jobrun.job(""), env=env, pass_fds=[theirs.fileno()], status=2).err


def test_attach_never_ignores_the_variables(jobrun):
    assert jobrun("-n", 2, "--attach", "never", jobrun.job("print(ctx.world_size)"), env={"RANK": "5"}).out == "2\n"


def test_one_task_starts_the_ranks_that_the_job_asks_for(jobrun):
    assert (
        jobrun(
            "-n", 2, jobrun.job("print(ctx.launcher, ctx.world_size)"), env={**STEP, "SLURM_NTASKS_PER_NODE": "2"}
        ).out
        == "slurm\t2\n"
    )


def test_a_task_that_sees_one_gpu_takes_device_0(gpu):
    job, env = (
        gpu.job("print(ctx.device)"),
        {**STEP, "SLURM_JOB_ID": str(os.getpid()), "SLURM_NTASKS": "2", "DOUBLE_GPUS": "1"},
    )
    tasks = [
        gpu.start(job, "--print", "all", env={**env, "SLURM_PROCID": n, "SLURM_LOCALID": n, "CUDA_VISIBLE_DEVICES": n})
        for n in "01"
    ]
    assert [gpu.finish(task).out for task in tasks] == ["[rank 0] cuda:0\n", "[rank 1] cuda:0\n"]


@pytest.mark.parametrize("kind", ["master", "azure", "site"])
def test_ranks_started_by_hand_find_each_other(jobrun, kind):
    jobrun.write(
        "site.lua", 'table.insert(require "jobrun.launchers", { name = "ours", rank = "OUR_RANK", size = "OUR_SIZE" })'
    )
    with socket.create_server(("127.0.0.1", 0)) as agent:
        shared = {
            "master": {"WORLD_SIZE": "2", "MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(free_port())},
            "azure": {
                "OMPI_COMM_WORLD_SIZE": "2",
                "AZ_BATCH_MASTER_NODE": "{}:{}".format(*agent.getsockname()),
                "AZ_BATCH_JOB_ID": jobrun.mark,
            },
            "site": {"OUR_SIZE": "2", "JOBRUN_SITE": "site.lua"},
        }[kind]
        variable, job = (
            next(iter(shared)).replace("WORLD_SIZE", "RANK").replace("COMM_", "COMM_WORLD_").replace("SIZE", "RANK"),
            jobrun.job(FACTS),
        )
        for task in [jobrun.start(job, env={**shared, variable: rank}) for rank in "10"]:
            jobrun.finish(task)
    assert facts(jobrun, "local_rank", "nodes", "sum") == [(0, 1, 2), (1, 1, 2)]
