"""Collectives between nodes."""

import pytest
from cluster import run_nodes
from harness import ROOT
from jobs import SUITE


@pytest.mark.parametrize("counts", [(1, 1), (2, 1, 2), (1, 1, 1, 1, 1)])
def test_the_collective_suite_passes_across_nodes(jobrun, counts):
    assert run_nodes(jobrun, counts, SUITE)[0].out == "8 passed\n"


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
