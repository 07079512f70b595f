"""jobrun under Open MPI and MPICH."""

import os
import signal
import time

import pytest
from cluster import FACTS, facts, run
from harness import ROOT, needs_mpi, needs_root, wait_until
from jobs import SUITE
from other_launchers import MPIRUN, PLACE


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
    result = jobrun(SUITE, "--backend", "mpi", wrapper=[*MPIRUN[mpi], "-n", "4"])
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
    """The words that start a job on each machine. All but the first share a namespace, and get the variables."""
    remote = jobrun.folder / jobrun.write(
        "remote",
        f"""
        #!/bin/sh
        while [ "${{1%.*}}" != 192.0.2 ]; do shift; done; name=host${{1##*.}}; shift
        exec {" ".join(network.wrappers[1])} unshare --uts env {variables} sh -c "hostname $name; $*"
    """,
    )
    remote.chmod(0o755)
    hosts = ",".join(f"192.0.2.{number}:{count}" for number, count in enumerate(slots, 1))
    flags = {
        "openmpi": ["--mca", "plm_rsh_agent", remote, "--host", hosts, "--bind-to", "none"],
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
    result = jobrun(
        "-n", ranks, "--grace", 5, jobrun.job(FACTS), *arguments, wrapper=wrapper, env={"UCX_TLS": "tcp,self"}
    )
    expected = [(0, 0, 2, 0, 2), (1, 1, 2, 0, 2)] + (
        [(2, 0, 1, 1, 2)] if ranks == "auto" else [(2, 0, 2, 1, 2), (3, 1, 2, 1, 2)]
    )
    assert facts(jobrun, *PLACE) == expected
    assert set(facts(jobrun, "backend", "sum")) == {(backend, len(expected))}
    assert "warning" not in result.err
    wait_until(lambda: not jobrun.processes())


@needs_mpi
@needs_root
def test_a_job_ends_quietly_though_its_ranks_end_in_turn(jobrun, network, mpi):
    # In this order, MPICH 4.0's MPI_Finalize is sure to deadlock.
    job = jobrun.job("""
        local t = tensor.zeros({ 1 }, "int32")
        if ctx.rank == 1 then ctx:sleep(0.5); ctx.comm:send(t:fill(7), 0) end
        if ctx.rank == 0 then ctx.comm:recv(t, 1); print(t:get(1)) end
    """)
    wrapper = across_machines(jobrun, network, mpi, (1, 1, 1))
    result = jobrun("--grace", 5, job, wrapper=wrapper, env={"UCX_TLS": "tcp,self"})
    assert "back end mpi" in result.err
    assert (result.out, len(result.err.splitlines())) == ("7\n", 2), result.err
    wait_until(lambda: not jobrun.processes())


@needs_mpi
@needs_root
@pytest.mark.parametrize("mpi", ["openmpi"], indirect=True)
@pytest.mark.slow
def test_the_collective_suite_passes_on_machines_whose_ranks_alternate(jobrun, network, mpi):
    wrapper = [*across_machines(jobrun, network, mpi, (2, 1, 2, 1)), "--map-by", "node"]
    result = jobrun(SUITE, wrapper=wrapper)
    assert (result.out, "4 nodes, device cpu, back end mpi" in result.err) == ("8 passed\n", True)


@needs_mpi
@needs_root
@pytest.mark.parametrize("mpi", ["openmpi"], indirect=True)
def test_mpi_starts_though_the_launchers_daemon_is_slow(jobrun, network, mpi):
    library = jobrun.folder / "slow_daemon.so"
    run("cc", "-D_GNU_SOURCE", "-shared", "-fPIC", ROOT / "tests/peers/slow_daemon.c", "-o", library)
    jobrun(jobrun.job(FACTS), wrapper=across_machines(jobrun, network, mpi, (1, 1), f"LD_PRELOAD={library}"))
    assert facts(jobrun, "backend", "sum") == [("mpi", 2)] * 2
    wait_until(lambda: not jobrun.processes())


@pytest.fixture
def never_finalizing(jobrun, mpi):
    """The words that start two ranks whose MPI_Finalize hangs. LIBRARY_VERSION is what their MPI says it is."""
    library = jobrun.folder / "stuck_finalize.so"
    run("cc", "-shared", "-fPIC", ROOT / "tests/peers/stuck_finalize.c", "-o", library)
    return [*MPIRUN[mpi], "-n", "2", *jobrun.preloading(library)]


@needs_mpi
def test_a_job_succeeds_though_mpi_never_finalizes(jobrun, mpi, never_finalizing):
    job = jobrun.job('if ctx.rank == 1 then ctx:sleep(0.6); OPEN = io.open("late", "w"); OPEN:write "whole" end')
    # Open MPI's launcher objects to any exit without it.
    status = {"pmi": 0, "openmpi": 1}[mpi]
    result = jobrun(
        "--dir", jobrun.dir, job, "--backend", "mpi", "--grace", 0.2, wrapper=never_finalizing, status=status
    )
    assert "MPI_Finalize has not returned 0.2 s after the last hook" in result.err
    assert (jobrun.status()["state"], (jobrun.folder / "late").read_text()) == ("succeeded", "whole")


@needs_mpi
@pytest.mark.parametrize("mpi", ["pmi"], indirect=True)
@pytest.mark.parametrize(
    "version, device, is_called",
    [
        ("3.4.3", "ch4:ucx", False),
        ("4.1.3", "ch4:ucx", False),
        ("4.1.3", "ch4:ofi", True),
        ("4.2.0", "ch4:ucx", True),
        ("4.10", "ch4:ucx", True),
    ],
)
def test_mpi_is_finalized_unless_that_is_known_to_deadlock(jobrun, never_finalizing, version, device, is_called):
    env = {"LIBRARY_VERSION": f"MPICH Version:\t{version}\nMPICH Device:\t{device}\n"}
    grace = 0.2 if is_called else 10
    result = jobrun(jobrun.job(""), "--backend", "mpi", "--grace", grace, wrapper=never_finalizing, env=env)
    assert ("MPI_Finalize has not returned" in result.err) == is_called


@needs_mpi
@pytest.mark.parametrize("mpi", ["pmi"], indirect=True)
def test_a_task_waits_until_a_slow_launcher_has_answered_its_goodbye(jobrun, never_finalizing):
    # As a rank does that is ended inside MPI_Finalize, each leaves the launcher's answer to a barrier unread.
    jobrun.write("barrier.sh", "echo cmd=barrier_in >&$PMI_FD && until read -t 0 -u $PMI_FD; do sleep 0.01; done")
    job = jobrun.job("""
        assert(os.execute "bash barrier.sh"); print "ready"
        while not io.open "go" do ctx:sleep(0.005) end
    """)
    process = jobrun.start("--dir", jobrun.dir, job, "--backend", "mpi", "--grace", 0, wrapper=never_finalizing)
    jobrun.wait_for_logs(2)
    proxy = jobrun.pid_of("hydra_pmi_proxy")
    os.kill(proxy, signal.SIGSTOP)
    jobrun.write("go", "")
    wait_until(lambda: jobrun.status()["state"] == "succeeded")
    time.sleep(1.5)
    os.kill(proxy, signal.SIGCONT)
    jobrun.finish(process)
