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


def test_large_pieces_cross_in_slices_that_bound_a_leaders_memory(jobrun):
    job = jobrun.job("""
        local comm, count = ctx.comm, 3000001
        local function shared_mib() return io.open("/proc/self/status"):read("a"):match "RssShmem:%s*(%d+)" // 1024 end
        local function piece(all, rank) return all:rows(rank * count + 1, count) end
        local ramp = tensor.zeros({ count }, "int32")
        for index = 1, count, 1000 do ramp:set(index, index) end
        local function fill(t, number) return t:copy_(ramp):add_(number) end
        local own, wanted = ramp:clone(), ramp:clone()
        local function check(t, number)
          fill(wanted, number):sub_(t)
          assert(wanted:min() == 0 and wanted:max() == 0)
        end
        local sent, got = tensor.ones({ count * comm.size }, "int32"), tensor.ones({ count * comm.size }, "int32")
        for rank = 0, comm.size - 1 do fill(piece(sent, rank), 10 * ctx.rank + rank) end
        local before = shared_mib()
        comm:alltoall(got, sent)
        assert(shared_mib() - before < 40, shared_mib() - before)
        for rank = 0, comm.size - 1 do check(piece(got, rank), 10 * rank + ctx.rank) end
        check(comm:scatter(own, sent, 1), 10 + ctx.rank)
        comm:gather(got, own, 2)
        for rank = 0, ctx.rank == 2 and comm.size - 1 or -1 do check(piece(got, rank), 10 + rank) end
    """)
    run_nodes(jobrun, (2, 1), job)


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
