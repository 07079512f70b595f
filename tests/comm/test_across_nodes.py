"""Collectives between nodes."""

import pytest
from cluster import run_nodes
from harness import ROOT
from jobs import SUITE


@pytest.mark.parametrize("counts", [(1, 1), (2, 1, 2), (1, 1, 1, 1, 1)])
def test_the_collective_suite_passes_across_nodes(jobrun, counts):
    assert run_nodes(jobrun, counts, SUITE)[0].out == "8 passed\n"


def test_gpu_collectives_cross_nodes(gpu):
    assert (
        run_nodes(gpu, (1, 2), ROOT / "tests/lua/kernels.lua", "--env", "NCCL_HOSTID=${rank:global}")[0].out
        == "4 passed\n"
    )


def test_shared_memory_domains_that_made_different_gpu_calls_find_out(gpu):
    job = gpu.job("ctx.comm:allreduce(tensor.zeros({ 0 }, ctx.is_main and 'int8' or 'uint8', ctx.device))")
    err = run_nodes(gpu, (1, 1), job, "--env", "NCCL_HOSTID=${rank:global}", status=1)[0].err
    assert "disagree on their GPU collectives" in err
    assert "0 x int8 on the GPU" in err
