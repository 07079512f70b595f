"""jobrun under other launchers: real ones, and variables set by hand."""

import os
import signal
import socket

import pytest
from cluster import FACTS, facts, free_port, run
from harness import PEERS, ROOT, needs_mpi, needs_root, needs_slurm, needs_torch, wait_until

SUITE = ROOT / "tests/lua/collectives.lua"
MPIRUN = {
    "openmpi": ["mpirun.openmpi", "--allow-run-as-root", "--oversubscribe"],
    "pmi": ["mpirun.mpich"],
}
PLACE = ("rank", "local_rank", "local_world_size", "node_rank", "nodes")


@pytest.fixture(params=MPIRUN)
def mpi(request, jobrun):
    jobrun.env["ASAN_OPTIONS"] += ":detect_leaks=0"
    return request.param


@needs_mpi
def test_mpi_tasks_are_ranks_that_share_memory_logs_and_status(jobrun, mpi):
    result = jobrun("--dir", jobrun.dir, jobrun.job('print "logged"\n' + FACTS), wrapper=[*MPIRUN[mpi], "-n", "3"])
    assert facts(jobrun, *PLACE, "launcher", "backend", "sum") == [
        (rank, rank, 3, 0, 1, mpi, "builtin", 3) for rank in range(3)
    ]
    assert len(set(facts(jobrun, "shares_memory"))) == 1
    assert (result.out, jobrun.log(2), jobrun.status()["state"]) == ("logged\n", "logged\n", "succeeded")


@needs_mpi
def test_the_collective_suite_passes_over_mpi(jobrun, mpi):
    result = jobrun(SUITE, "--backend", "mpi", wrapper=[*MPIRUN[mpi], "-n", "3"])
    assert (result.out, "back end mpi" in result.err) == ("8 passed\n", True)


@needs_mpi
@pytest.mark.parametrize("backend", ["builtin", "mpi"])
def test_a_failure_under_mpirun_is_reported_once(jobrun, mpi, backend):
    job = jobrun.job('if ctx.rank == 2 then error "root" end; ctx.comm:barrier()')
    assert (
        jobrun("--dir", jobrun.dir, job, "--backend", backend, wrapper=[*MPIRUN[mpi], "-n", "3"], status=1).err.count(
            "job.lua:2: root"
        )
        == 1
    )
    assert jobrun.status()["cause"]["rank"] == 2
    wait_until(lambda: not jobrun.processes())


@needs_mpi
def test_jobs_on_one_machine_never_meet(jobrun, mpi):
    job = jobrun.job("ctx:sleep(0.2); print(ctx.comm:allreduce(tonumber(ctx.args[1])))")
    started = [
        jobrun.start(job, "--", n, wrapper=[*MPIRUN[mpi], "-n", "2"], env={"TMPDIR": str(jobrun.folder / str(n))})
        for n in range(3)
        if not (jobrun.folder / str(n)).mkdir()
    ]
    assert [jobrun.finish(process).out for process in started] == ["0\n", "2\n", "4\n"]


@needs_mpi
def test_killing_mpirun_leaves_nothing(jobrun, mpi):
    process = jobrun.start(
        "--dir",
        jobrun.dir,
        jobrun.job('os.execute "setsid sleep 1000 &"; print "ready"; ctx:sleep(1000)'),
        wrapper=[*MPIRUN[mpi], "-n", "2"],
    )
    jobrun.wait_for_logs(2)
    os.kill(process.pid, signal.SIGKILL)
    jobrun.finish(process, -9)
    wait_until(lambda: not jobrun.processes())


def across_machines(jobrun, network, mpi, slots, variables=""):
    """The words that start a job on both machines. The second one's daemon gets the variables."""
    remote = jobrun.folder / jobrun.write(
        "remote",
        f"""
        #!/bin/sh
        while [ "$1" != 192.0.2.2 ]; do shift; done; shift
        exec {" ".join(network.wrappers[1])} unshare --uts env {variables} sh -c "hostname second; $*"
    """,
    )
    remote.chmod(0o755)
    hosts = ",".join(f"{address}:{count}" for address, count in zip(network.addresses, slots))
    flags = {
        "openmpi": ["--mca", "plm_rsh_agent", remote, "--host", hosts],
        "pmi": ["-launcher", "rsh", "-launcher-exec", remote, "-iface", "wire", "-hosts", hosts],
    }
    return [*network.wrappers[0], *MPIRUN[mpi], *flags[mpi], "-n", str(sum(slots))]


@needs_mpi
@needs_root
@pytest.mark.parametrize(
    "slots, ranks, backend", [((2, 1), "auto", "mpi"), ((2, 1), "auto", "builtin"), ((1, 1), 2, "builtin")]
)
def test_mpi_jobs_span_machines_without_an_address(jobrun, network, mpi, slots, ranks, backend):
    wrapper = across_machines(jobrun, network, mpi, slots)
    arguments = ["--backend", "builtin"] if (ranks, backend) == ("auto", "builtin") else []
    result = jobrun("-n", ranks, jobrun.job(FACTS), *arguments, wrapper=wrapper, env={"UCX_TLS": "tcp,self"})
    expected = [(0, 0, 2, 0, 2), (1, 1, 2, 0, 2)] + (
        [(2, 0, 1, 1, 2)] if ranks == "auto" else [(2, 0, 2, 1, 2), (3, 1, 2, 1, 2)]
    )
    assert facts(jobrun, *PLACE) == expected
    assert set(facts(jobrun, "backend", "sum")) == {(backend, len(expected))}
    assert "warning" not in result.err
    wait_until(lambda: not jobrun.processes())


@needs_mpi
@needs_root
@pytest.mark.parametrize("mpi", ["openmpi"], indirect=True)
def test_mpi_starts_though_the_launchers_daemon_is_slow(jobrun, network, mpi):
    library = jobrun.folder / "slow_daemon.so"
    run("cc", "-D_GNU_SOURCE", "-shared", "-fPIC", ROOT / "tests/peers/slow_daemon.c", "-o", library)
    jobrun(jobrun.job(FACTS), wrapper=across_machines(jobrun, network, mpi, (1, 1), f"LD_PRELOAD={library}"))
    assert facts(jobrun, "backend", "sum") == [("mpi", 2)] * 2
    wait_until(lambda: not jobrun.processes())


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


@needs_slurm
@pytest.mark.xdist_group("slurm")
class TestUnderSlurm:
    def test_uneven_tasks_are_ranks(self, jobrun, slurm):
        jobrun(jobrun.job(FACTS), wrapper=slurm.wrapper(jobrun, "srun", "-N2", "-n5"))
        rows = facts(jobrun, *PLACE)
        assert [row[0] for row in rows] == list(range(5))
        assert all(
            [row[1:3] for row in rows if row[3] == node] == [(index, size) for index in range(size)]
            for node in (0, 1)
            for size in [sum(row[3] == node for row in rows)]
        )
        assert set(facts(jobrun, "launcher", "nodes", "sum")) == {("slurm", 2, 5)}

    def test_the_suite_passes_with_ranks_dealt_round_the_nodes(self, jobrun, slurm):
        assert (
            jobrun(SUITE, wrapper=slurm.wrapper(jobrun, "srun", "-N2", "-n4", "--distribution=cyclic")).out
            == "8 passed\n"
        )

    def test_one_task_on_each_node_supervises_its_ranks(self, jobrun, slurm):
        jobrun(
            "-n",
            4,
            jobrun.job(FACTS, 'size = "${run:world_size}"'),
            wrapper=slurm.wrapper(jobrun, "srun", "-N2", "--ntasks-per-node=1"),
        )
        assert facts(jobrun, *PLACE) == [(rank, rank % 4, 4, rank // 4, 2) for rank in range(8)]
        assert facts(jobrun)[7]["opt"]["size"] == 8

    def test_pmi2_brings_mpi(self, jobrun, slurm):
        jobrun.env["ASAN_OPTIONS"] += ":detect_leaks=0"
        jobrun(jobrun.job(FACTS), wrapper=slurm.wrapper(jobrun, "srun", "-N2", "-n2", "--mpi=pmi2"))
        assert facts(jobrun, "launcher", "backend", "sum") == [("slurm", "mpi", 2)] * 2

    def test_a_batch_script_is_no_rank_and_the_innermost_launcher_counts(self, jobrun, slurm):
        jobrun.job("print(ctx.launcher, ctx.world_size)")
        script = "jobrun -q -n 2 job.lua; jobrun --nodes 2 job.lua; srun -N1 -n1 mpirun.mpich -launcher fork -hosts localhost -n 3 jobrun -q job.lua"
        lines = slurm.batch(jobrun, script, "-N2", "-n4").splitlines()
        assert "it runs on this one only; start jobrun with srun" in lines[0]
        assert "Slurm's batch script" in lines[2]
        assert (lines[1], lines[-1]) == ("jobrun\t2", "pmi\t3")

    def test_a_program_gets_torchruns_variables(self, jobrun, slurm):
        script = 'echo "$RANK $WORLD_SIZE $LOCAL_RANK $GROUP_RANK $MASTER_ADDR:$MASTER_PORT"'
        lines = sorted(
            jobrun(
                "exec", "sh", "-c", script, wrapper=slurm.wrapper(jobrun, "srun", "-N2", "--ntasks-per-node=2")
            ).out.splitlines()
        )
        assert [line.split()[2:6] for line in lines] == [
            [str(rank), "4", str(rank % 2), str(rank // 2)] for rank in range(4)
        ]
        assert len({line.split()[6] for line in lines}) == 1

    def test_submit_runs_a_sweep_as_an_array_with_the_description_of_that_moment(self, jobrun, slurm):
        keys = """n = 0, note = "${env:NOTE}", sweep = { n = { 1, 2 } },
            launch = { nodes = 2, ranks_per_node = 2, slurm = { time = "0:05:00", comment = 'a "b" #c $(touch x)', setup = { "export SET=up" } } }"""
        job = jobrun.job(
            'print(ctx.opt.note, ctx.comm:allreduce(ctx.opt.n), os.getenv "SET", ctx.args[1], ctx.resumed)', keys
        )
        jobrun.dir = jobrun.folder / "it's 100% $(odd)"
        result = jobrun(
            "submit",
            "--dir",
            jobrun.dir,
            job,
            "--slurm",
            "hold=true",
            "--",
            "a b",
            env={"NOTE": "then"},
            wrapper=slurm.wrapper(jobrun),
        )
        number = result.out.split()[6].rstrip(",")
        assert 'Comment=a "b" #c $(touch x)' in slurm.ask("scontrol", "show", "job", number)
        assert jobrun.status(jobrun.dir / "1-n=1")["state"] == "submitted"
        jobrun.write(job, (jobrun.folder / job).read_text().replace("${env:NOTE}", "now").encode())
        slurm.ask("scontrol", "release", number)
        slurm.wait()
        assert [(jobrun.dir / f"{n}-n={n}/rank3.log").read_text() for n in (1, 2)] == [
            f"then\t{4 * n}\tup\ta b\tfalse\n" for n in (1, 2)
        ]
        assert "warning" not in (jobrun.dir / f"slurm-{number}_1.out").read_text()

    def test_a_job_that_slurm_rejects_leaves_no_run(self, jobrun, slurm):
        assert (
            "invalid partition"
            in jobrun(
                "submit",
                "--dir",
                jobrun.dir,
                jobrun.job(""),
                "--slurm",
                "partition=none",
                wrapper=slurm.wrapper(jobrun),
                status=2,
            ).err
        )
        assert not jobrun.dir.exists()

    def test_a_requeued_job_reuses_its_directory(self, jobrun, slurm):
        job = jobrun.job('print(ctx.resumed and "again" or "ready"); ctx:sleep(ctx.resumed and 0 or 1000)')
        number = (
            jobrun("submit", "--nodes", 2, "--dir", jobrun.dir, job, wrapper=slurm.wrapper(jobrun))
            .out.split()[6]
            .rstrip(",")
        )
        jobrun.wait_for_logs(2)
        slurm.requeue(number)
        slurm.wait()
        assert (jobrun.log(1), jobrun.status()["attempts"]) == ("ready\nagain\n", 2)


def test_a_dry_run_prints_the_script_and_makes_nothing(jobrun):
    script = jobrun(
        "submit",
        "--dry-run",
        "--nodes",
        3,
        jobrun.job("", "launch = { slurm = { gpus_per_node = 8, exclusive = true } }"),
    ).out
    assert {"#SBATCH --nodes=3", "#SBATCH --gpus-per-node=8", "#SBATCH --exclusive"} <= set(script.splitlines())
    assert not (jobrun.folder / "runs").exists()
    assert "one line" in jobrun("submit", "--dry-run", "job.lua", "--slurm", "comment=a\ntouch x", status=2).err


STEP = {
    "SLURM_JOB_ID": "7",
    "SLURM_STEP_ID": "0",
    "SLURM_PROCID": "0",
    "SLURM_NTASKS": "1",
    "SLURM_LOCALID": "0",
    "SLURM_NNODES": "1",
}


@pytest.mark.parametrize("arguments", [[], ["--dir", "out/${now:%s}-${env:SLURM_JOB_ID}"], ["--sweep", "+n=[1,2]"]])
def test_a_requeue_is_known_by_its_variables(jobrun, arguments):
    job = jobrun.job("print(ctx.resumed, ctx.seed); assert(ctx.resumed or ctx.opt.n == 1)")
    first = jobrun(job, *arguments, env=STEP, status=1).out.split()
    jobrun(job, *arguments, env={**STEP, "SLURM_JOB_ID": "8"}, status=1)
    assert jobrun(job, *arguments, env={**STEP, "SLURM_RESTART_COUNT": "1"}).out == f"true\t{first[1]}\n"


@pytest.mark.parametrize(
    "hosts, expected",
    [
        ("a,b[001,003],c", "a, b001, b003 and c"),
        ("c[1-2]", "c1 and c2"),
        ("n-[09-11]", "n-09, n-10 and n-11"),
        ("r[1-2]n[7,8]", "r1n7, r1n8, r2n7 and r2n8"),
    ],
)
def test_node_lists_are_expanded(jobrun, hosts, expected):
    assert expected in jobrun("doctor", env={**STEP, "SLURM_STEP_NODELIST": hosts}, status=None).out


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
