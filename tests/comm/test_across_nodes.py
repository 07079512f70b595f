"""Collectives between nodes."""

import pytest
from cluster import run_nodes
from harness import ROOT
from jobs import SUITE


@pytest.mark.parametrize("counts", [(1, 1), (2, 1, 2), (1, 1, 1, 1, 1)])
def test_the_collective_suite_passes_across_nodes(jobrun, counts):
    assert run_nodes(jobrun, counts, SUITE)[0].out == "8 passed\n"


def test_only_a_nodes_first_rank_opens_connections(jobrun):
    job = jobrun.job("""
        local comm = ctx.comm
        local function sockets()
          return select(2, io.popen("ls -l /proc/" .. ctx.pid .. "/fd"):read("a"):gsub("socket:", ""))
        end
        local before, piece, all = sockets(), tensor.zeros { 2000 }, tensor.zeros { 2000 * comm.size }
        comm:alltoall(all, all); comm:gather(all, piece, 3); comm:scatter(piece, all, 9); comm:reduce(all, "sum", 9)
        print(comm:allreduce(sockets() - before))
    """)
    assert run_nodes(jobrun, (6, 6), job)[0].out == "0\n"


@pytest.mark.parametrize("suite, cases", [("collectives.lua", 8), ("kernels.lua", 4)])
def test_gpu_collectives_cross_nodes(gpu, suite, cases):
    leader = run_nodes(gpu, (1, 2), ROOT / "tests/lua" / suite, "--env", "NCCL_HOSTID=${rank:global}")[0]
    assert leader.out == f"{cases} passed\n"
    assert "device cuda, back end nccl" in leader.err


def test_shared_memory_domains_that_made_different_gpu_calls_find_out(gpu):
    job = gpu.job("ctx.comm:allreduce(tensor.zeros({ 0 }, ctx.is_main and 'int8' or 'uint8', ctx.device))")
    err = run_nodes(gpu, (1, 1), job, "--env", "NCCL_HOSTID=${rank:global}", status=1)[0].err
    assert "disagree on their GPU collectives" in err
    assert "0 x int8 on the GPU" in err
