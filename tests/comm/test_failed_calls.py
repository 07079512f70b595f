"""Once a call has failed, nothing touches its memory."""

import os
import re
import signal
import time
from pathlib import Path

import pytest
from cluster import run, run_nodes
from harness import ROOT, needs_mpi, wait_until
from native_networks import build
from other_launchers import MPIRUN

HELPERS = """
    local comm = ctx.comm
    local function tell(name) io.open(name, "w"):close() end
    local function await(name) while not io.open(name) do ctx:sleep(0.005) end end
"""
MPI = [pytest.param(kind, marks=needs_mpi) for kind in MPIRUN]
BLOCKED = "the connection with rank 1 can't be used after a call on it was abandoned"


def run_pair(jobrun, place, body, inner=(), ranks=2, **options):
    """Two ranks whose waits soon time out; under MPI there may be more."""
    arguments = ["-q", "--dir", jobrun.dir, "--collective-timeout", 1, jobrun.job(HELPERS + body)]
    if place == "one node":
        return jobrun("-n", 2, *arguments, **options)
    if place == "two nodes":
        return run_nodes(jobrun, [1, 1], *arguments, **options)[0]
    jobrun.env["ASAN_OPTIONS"] += ":detect_leaks=0"
    return jobrun(*arguments, "--backend", "mpi", wrapper=[*MPIRUN[place], "-n", str(ranks), *inner], **options)


@pytest.mark.parametrize("first, late", [("allreduce(t)", "allreduce(t)"), ("send(t, 1)", "recv(t, 0)")])
def test_a_late_peer_leaves_the_tensor_of_a_failed_call_alone(jobrun, first, late):
    body = f"""
        local t = tensor.ones {{ 100000 }}
        if ctx.is_main then
          assert(not pcall(function() comm:{first} end))
          t:fill(7); tell "failed"; await "came"
          print(t:min(), t:max())
        else
          await "failed"
          print(select(2, pcall(function() comm:{late} end)), t:max()); tell "came"
        end
    """
    run_pair(jobrun, "one node", body)
    assert jobrun.log(0) == "7.0\t7.0\n"
    assert jobrun.log(1).endswith("rank 0 has abandoned this call\t1.0\n")


def test_a_call_does_not_return_while_a_peer_is_at_work_on_its_tensor(jobrun):
    config = build(jobrun, ROOT / "tests/native/stalled_copy.c")
    err = jobrun.run(2, config, "--collective-timeout", 1, status=124).err
    assert "send(1048576 x uint8, to rank 1) timed out" in err
    assert jobrun.log(1) == "as sent\n"


def start_with_a_paused_borrower(jobrun, send):
    """Rank 1 stops while it copies rank 0's tensor."""
    body = f"""
        local t = tensor.ones({{ 1 << 20 }}, "uint8")
        local network = require("jobrun.internal.config.load_code").network("stalled_copy").module.new({{}}, ctx)
        ctx.comm:barrier()
        if ctx.is_main then {send} else network:train() end
    """
    build(jobrun, ROOT / "tests/native/stalled_copy.c")
    return jobrun.start(
        "-n", 2, "--dir", jobrun.dir, "--collective-timeout", 1, jobrun.job(body, 'network = "stalled_copy"')
    )


def test_a_time_out_can_be_caught_once_a_paused_peer_goes_on(jobrun):
    process = start_with_a_paused_borrower(jobrun, 'print "ready"; pcall(ctx.comm.send, ctx.comm, t, 1); print "on"')
    jobrun.wait_for_logs(1)
    peer = jobrun.pid_of("jobrun:rank1")
    wait_until(lambda: Path(f"/proc/{peer}/stat").read_text().rpartition(")")[2].split()[0] == "T")
    time.sleep(2.5)  # The length of the pause: the time-out, and more than as long again.
    os.kill(peer, signal.SIGCONT)
    jobrun.finish(process, 0)
    assert jobrun.log(0) == "ready\non\n"


def test_a_time_out_that_can_not_be_raised_names_its_line(jobrun):
    err = jobrun.finish(start_with_a_paused_borrower(jobrun, "ctx.comm:send(t, 1)"), 124).err
    assert re.search(r"on rank 0, job.lua:\d+: send\(1048576 x uint8, to rank 1\) timed out", err)


@pytest.mark.parametrize("place", MPI)
@pytest.mark.parametrize("count", [4000, 100000])
def test_mpi_never_sends_from_the_tensor_of_a_failed_call(jobrun, place, count):
    body = f"""
        local t, other = tensor.ones {{ {count} }}, comm:split(0)
        if ctx.is_main then
          pcall(other.send, other, t, 1)
          t:fill(7); tell "failed"
        else
          await "failed"
          pcall(other.recv, other, t, 0)
          print(t:max())
        end
        tell("done" .. ctx.rank); await "done1"
        os.execute("kill " .. ctx.pid); ctx:sleep(1000)
    """
    run_pair(jobrun, place, body, status=143)
    assert jobrun.log(1) == "1.0\n"


@pytest.mark.parametrize("place", MPI)
def test_mpi_never_receives_into_a_failed_call(jobrun, place):
    body = """
        local t, other = tensor.ones { 4 }, comm:split(0)
        if ctx.is_main then
          assert(not pcall(other.recv, other, t, 1))
          tell "failed"; await "sent"
        else
          await "failed"
          other:send(t:fill(7), 0); tell "sent"
        end
        for step = 1, 100 do assert(comm:allreduce(step) == 2 * step) end
        print(t:max(), select(2, pcall(comm.recv, comm, t, 1)))
    """
    run_pair(jobrun, place, body)
    assert jobrun.log(0).splitlines()[0] == f"1.0\t{BLOCKED}"


@pytest.mark.parametrize("place", MPI)
def test_an_abandoned_collective_of_mpis_own_touches_no_tensor(jobrun, place):
    compiler, library = {"openmpi": "mpicc.openmpi", "pmi": "mpicc.mpich"}[place], jobrun.folder / "late.so"
    run(compiler, "-shared", "-fPIC", ROOT / "tests/peers/late_mpi_collective.c", "-o", library)
    body = """
        local t, other = tensor.ones { 100000 }, comm:split(0)
        local ok = pcall(comm.allreduce, comm, t)
        if ctx.is_main then t:fill(7); tell "failed" end
        for _ = 1, 100 do other:barrier() end
        print(ctx.is_main and ok, ctx.is_main and t:min() or t:max())
        tell("done" .. ctx.rank); await "done0"; await "done1"
        os.execute("kill " .. ctx.pid); ctx:sleep(1000)
    """
    run_pair(jobrun, place, body, status=143, ranks=4, inner=jobrun.preloading(library))
    assert jobrun.log(0) == "false\t7.0\n"
    assert jobrun.log(1) == "false\t4.0\n"


def test_no_message_is_taken_for_the_rest_of_an_abandoned_one(jobrun):
    body = """
        local t, other = tensor.ones({ 1 << 25 }, "uint8"), comm:split(0)
        if ctx.is_main then
          assert(not pcall(other.send, other, t, 1))
          tell "failed"
          print(select(2, pcall(comm.send, comm, t:fill(7), 1)))
        else
          await "failed"
          print((pcall(other.recv, other, t, 0)), t:max())
        end
    """
    run_pair(jobrun, "two nodes", body)
    assert (jobrun.log(0), jobrun.log(1)) == (f"{BLOCKED}\n", "false\t1\n")


def test_an_interrupted_copy_from_the_gpu_writes_nothing_later(gpu):
    job = gpu.job(
        'ctx.host = tensor.zeros { 4 }; ctx.host:copy_(tensor.ones({ 4 }, "float32", ctx.device))',
        teardown="ctx.host:fill(7); ctx.comm:barrier(); print(ctx.host:min())",
    )
    process = gpu.start("-n", 1, job, env={"DOUBLE_FAULT": "slow download"})
    wait_until((gpu.folder / "copying").exists)
    process.terminate()
    gpu.write("go", "")
    assert gpu.finish(process, 143).out == "7.0\n"


@pytest.mark.parametrize("place", MPI[:1])
@pytest.mark.parametrize("sent, expected", [(4, 8), (8000, 4), (4, 100000)])
def test_ranks_that_disagree_over_mpi_get_no_data(jobrun, place, sent, expected):
    body = f"""
        local t = tensor.ones {{ ctx.is_main and {sent} or {expected} }}
        local _ <close> = setmetatable({{}}, {{ __close = function() print(t:min(), t:max()) end }})
        if ctx.is_main then comm:send(t:fill(7), 1) else comm:recv(t, 0) end
        comm:barrier()
    """
    assert "the ranks disagree" in run_pair(jobrun, place, body, status=1).err
    assert jobrun.log(1).startswith("1.0\t1.0\n")
