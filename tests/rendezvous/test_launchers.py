"""jobrun under torchrun, and under a launcher's variables that are set by hand."""

import os
import shutil
import socket

import pytest
from cluster import FACTS, facts, free_port
from harness import PEERS, needs, needs_torch
from other_launchers import MPIRUN, PLACE, STEP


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


def run_tasks(jobrun, envs, *words):
    job = jobrun.job(FACTS)
    tasks = [jobrun.start(*words, job, env=env) for env in envs]
    return [jobrun.finish(task) for task in tasks]


def test_skypilots_nodes_are_one_job(jobrun):
    shared = {"SKYPILOT_NUM_NODES": "2", "SKYPILOT_NODE_IPS": "127.0.0.1\n192.0.2.2", "MASTER_PORT": str(free_port())}
    run_tasks(jobrun, [{**shared, "SKYPILOT_NODE_RANK": rank} for rank in "10"], "-n", 2)
    assert facts(jobrun, "node_rank", "launcher", "sum") == [(rank // 2, "skypilot", 4) for rank in range(4)]
    assert jobrun("--nodes", 1, "job.lua", env={**shared, "SKYPILOT_NODE_RANK": "1"}).returncode == 0


@pytest.mark.parametrize(
    "names, launcher",
    [
        ("PALS_RANKID PALS_LOCAL_RANKID PALS_LOCAL_SIZE", "pals"),
        ("PMI_RANK PMI_LOCAL_RANK PMI_LOCAL_SIZE", "pmi"),
    ],
)
def test_the_tasks_of_pals_are_one_job(jobrun, names, launcher):
    shared = {"PBS_NODEFILE": jobrun.write("nodes", "127.0.0.1\n127.0.0.1\n127.0.0.2\n"), "PALS_APID": jobrun.mark}
    places = [dict(zip(names.split(), map(str, (rank, rank % 2, 2)))) for rank in range(4)]
    run_tasks(jobrun, [{**shared, **place, "PALS_NODEID": str(rank // 2)} for rank, place in enumerate(places)])
    assert facts(jobrun, *PLACE, "launcher") == [(rank, rank % 2, 2, rank // 2, 2, launcher) for rank in range(4)]
    assert "set WORLD_SIZE" in jobrun("job.lua", env=places[0], status=2).err


def test_one_task_is_enough_for_a_range_from_1(jobrun):
    run_tasks(jobrun, [{**STEP, "SLURM_JOB_ID": jobrun.mark}], "--nodes", "1:4", "-n", 2, "--last-call", 1000)
    assert facts(jobrun, "launcher", "sum") == [("slurm", 2)] * 2


def test_a_sites_launcher_beats_the_pmi_variables_that_it_sets_too(jobrun):
    jobrun.write("site.lua", 'table.insert(require "jobrun.launchers", { name = "flux", rank = "R", size = "S" })')
    run_tasks(jobrun, [{"JOBRUN_SITE": "site.lua", "R": "0", "S": "1", "PMI_RANK": "0", "PMI_SIZE": "1"}])
    assert facts(jobrun, "launcher") == [("flux",)]


@pytest.mark.parametrize("rank", "01")
def test_a_wait_names_the_variables_that_cause_it(jobrun, rank):
    env = {**STEP, "SLURM_JOB_ID": jobrun.mark, "SLURM_NTASKS": "4", "SLURM_PROCID": rank}
    said = jobrun("--join-timeout", 0.1, jobrun.job(""), env=env, status=124).err
    assert f"SLURM_PROCID={rank}, SLURM_NTASKS=4" in said and "--attach never" in said
    script = "echo $WORLD_SIZE"
    assert jobrun("exec", "--standalone", "-n", 2, "sh", "-c", script, env=env).out.split()[2::3] == ["2", "2"]


def test_a_node_name_that_does_not_resolve_gives_way_to_master_addr(jobrun):
    shared = {**STEP, "SLURM_JOB_ID": jobrun.mark, "SLURM_NTASKS": "2", "SLURM_NNODES": "2", "MASTER_ADDR": "127.0.0.1"}
    # No resolver is asked about a name with an empty label.
    shared["SLURM_STEP_NODELIST"] = "no..where[1-2]"
    run_tasks(jobrun, [{**shared, "SLURM_PROCID": rank, "SLURM_NODEID": rank} for rank in "10"])
    assert facts(jobrun, "nodes", "sum") == [(2, 2)] * 2


def test_libraries_that_cannot_be_loaded_give_way(jobrun):
    for name in "libpmix.so.2", "module.so":
        jobrun.write(f"lib/{name}", "damaged")
    shared = {"LD_LIBRARY_PATH": "lib", "JOBRUN_MPI": "lib/module.so", "OMPI_COMM_WORLD_SIZE": "2"}
    shared.update(OMPI_COMM_WORLD_LOCAL_SIZE="1", MASTER_ADDR="127.0.0.1", MASTER_PORT=str(free_port()))
    run_tasks(jobrun, [{**shared, "OMPI_COMM_WORLD_RANK": rank, "PMIX_SERVER_URI2": rank} for rank in "10"])
    assert facts(jobrun, "nodes", "backend", "sum") == [(2, "builtin", 2)] * 2


@needs_torch
def test_torchruns_agents_meet_whatever_restarts_they_have_counted_and_however_often(jobrun):
    flags = [PEERS / "torchrun", "--no-python", "--nnodes=2", "--master-addr=127.0.0.1", f"--master-port={free_port()}"]
    script = 'export TORCHELASTIC_RESTART_COUNT=$RANK; for n in 1 2 3 4 5; do "$@" n=$n || exit; done'
    job = jobrun.job("print(ctx.comm:allreduce(ctx.opt.n))", "n = 0")
    agents = [
        jobrun.start("--print", "all", job, wrapper=[*flags, f"--node-rank={node}", "sh", "-c", script, "-"])
        for node in range(2)
    ]
    assert [jobrun.finish(agent).out.split()[2::3] for agent in agents] == [["2", "4", "6", "8", "10"]] * 2


@needs(shutil.which("mpirun.openmpi") and len(os.sched_getaffinity(0)) > 1, "Open MPI and two cores")
def test_ranks_that_exceed_the_launchers_cores_are_warned_of(jobrun):
    for binding, count in ("hwthread", 1), ("none", 0):
        said = jobrun("-n", 2, jobrun.job(""), wrapper=[*MPIRUN["openmpi"], "-np", "1", "--bind-to", binding]).err
        assert said.count("2 ranks share the 1 core") == count
