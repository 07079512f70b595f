"""Where a real GPU is less kind than a simple stand-in: against the test double, which follows NVIDIA's sources."""

import pytest
from cluster import run_nodes
from gpu_double import WHEELS
from harness import ROOT
from native_networks import build

ONES = 'tensor.ones({ 4 }, "float32", ctx.device)'
ALLREDUCE = f"print(ctx.comm:allreduce({ONES}):sum())"
RESCUE = """
    require("jobrun.checkpoint").write("rescue" .. ctx.rank .. ".safetensors", { weights = weights:add_(1) })
    print("saved", weights:sum())
"""


def compilations(gpu):
    with open(gpu.env["DOUBLE_DIR"] + "/compiled") as log:
        return log.read().splitlines()


@pytest.mark.parametrize("hook", ["on_error", "teardown"])
def test_a_closing_hook_waits_for_its_own_work(gpu, hook):
    job = gpu.job(f'weights = {ONES}; ctx.comm:barrier(); error "bad"', **{hook: RESCUE})
    gpu.run(2, job, env={"DOUBLE_KERNEL_MS": "50"}, status=1)
    assert "saved\t8.0" in gpu.log(gpu.status()["cause"]["rank"])
    assert hook == "on_error" or all("saved\t8.0" in gpu.log(rank) for rank in range(2))


@pytest.mark.parametrize("further_work, split", [(0, "nil"), (3000, "nil"), (0, "ctx.comm:split(0)")])
def test_a_collective_that_a_dead_peer_holds_up_is_aborted_for_a_rescue(gpu, further_work, split):
    body = f"""
        idle = {split}
        weights = {ONES}:add_(0)
        local t = {ONES}
        ctx.comm:barrier()
        ctx.comm:allreduce(t)
        if ctx.rank == 1 then os.execute("kill -9 " .. ctx.pid) end
        for _ = 1, {further_work} do t:add_(1) end
        t:sum()
    """
    env = {"DOUBLE_FAULT": "hang", "DOUBLE_FAULT_RANK": "1"}
    gpu.run(2, gpu.job(body, teardown=RESCUE), "--grace", 8, env=env, status=137)
    assert "saved\t8.0" in gpu.log(0) and "was aborted unfinished" in gpu.log(0)


def test_a_communicator_that_was_aborted_is_lent_no_more(gpu):
    body = f"""
        network = require("jobrun.internal.config.load_code").network("borrower").module.new({{}}, ctx)
        network:train()
        weights = {ONES}:add_(0)
        local t = {ONES}
        ctx.comm:barrier()
        ctx.comm:allreduce(t)
        if ctx.rank == 1 then os.execute("kill -9 " .. ctx.pid) end
        t:sum()
    """
    build(gpu, ROOT / "tests/native/borrower.c")
    job = gpu.job(body, 'network = "borrower"', teardown="weights:sum(); network:train()")
    gpu.run(2, job, "--grace", 8, env={"DOUBLE_FAULT": "hang", "DOUBLE_FAULT_RANK": "1"}, status=137)
    lines = gpu.log(0).splitlines()
    assert (lines[0], lines[-1]) == ("lent", "NCCL can't be used after a call on it was abandoned")


@pytest.mark.parametrize("counts", [[2], [1, 1]])
def test_a_rank_may_go_on_alone_for_longer_than_the_time_out(gpu, counts):
    job = gpu.job(
        ALLREDUCE + "; if ctx.is_main then ctx:sleep(2) end",
        "launch = { env = { CUDA_VISIBLE_DEVICES = '${rank:global}' } }",
    )
    run_nodes(gpu, counts, "--collective-timeout", 1, job)


def test_a_rank_that_has_finished_counts_as_exited(gpu):
    job = gpu.job(f"{ALLREDUCE}; if ctx.is_main then {ALLREDUCE} end")
    assert "rank 1 has exited" in gpu.run(2, job, status=1).err


def test_two_sends_that_wait_for_each_other_are_a_deadlock(gpu):
    job = gpu.job(f"ctx.comm:send({ONES}, 1 - ctx.rank); ctx.comm:recv({ONES}, 1 - ctx.rank)")
    assert "deadlock: every rank waits for another" in gpu.run(2, job, status=1).err


def test_nvrtc_is_chosen_by_what_the_gpu_needs(gpu, double):
    job, both = gpu.job(f"print({ONES}:sum())"), {"CONDA_PREFIX": str(double.old_venv)}
    gpu("-n", 1, job, env={**both, "DOUBLE_ARCHITECTURE": "70"})
    gpu("-n", 1, job, env={**both, "DOUBLE_ARCHITECTURE": "120"})
    gpu("-n", 1, job, env={**both, "DOUBLE_ARCHITECTURE": "120", "DOUBLE_DRIVER": "12080"})
    assert compilations(gpu) == ["12 sm_70", "13 sm_120", "12 compute_90"]


@pytest.mark.parametrize(
    "env, advice",
    [({"DOUBLE_DRIVER": "12080"}, "nvrtc-cu12)"), ({"DOUBLE_ARCHITECTURE": "70"}, "nvrtc-cu12)"), ({}, "nvrtc)")],
)
def test_the_advice_names_the_wheel_that_would_work(gpu, env, advice):
    assert (
        f"pip: nvidia-cuda-{advice}" in gpu("-n", 1, gpu.job(ONES), env={**env, "JOBRUN_NVRTC": "none"}, status=1).err
    )


def test_python_is_asked_last_where_its_wheels_are(gpu, double):
    gpu.write("shim", f'#!/bin/sh\nPYTHONPATH={(double.old_venv / WHEELS).parent} exec python3 "$@"\n')
    (gpu.folder / "shim").chmod(0o755)
    gpu("-n", 1, gpu.job(ONES), env={"DOUBLE_DRIVER": "12080", "PYTHON_EXEC": "./shim"})
    assert compilations(gpu) == ["12 sm_90"]


def test_nccl_is_found_in_a_conda_environment(gpu, double):
    path = gpu.folder / gpu.write("env/lib/libnccl.so.2", double.nccl.read_bytes())
    job = gpu.job('print(require("jobrun.internal.platform.gpu_libraries").load("nccl").path)')
    assert gpu.run(2, job, env={"CONDA_PREFIX": str(gpu.folder / "env"), "VIRTUAL_ENV": ""}).out == f"{path}\n"


def test_kernels_are_compiled_once_unless_the_cache_is_damaged_or_out_of_reach(gpu):
    job = gpu.job(ALLREDUCE)
    for _ in range(2):
        gpu("-n", 4, job)
    assert len(compilations(gpu)) == 1
    (cached,) = (path for path in gpu.folder.glob(".cache/jobrun/*") if path.suffix != ".lock")
    cached.write_bytes(cached.read_bytes()[:-1])
    gpu("-n", 2, job)
    assert len(compilations(gpu)) == 2
    assert gpu("-n", 2, job, env={"XDG_CACHE_HOME": "/dev/null"}).out == "8.0\n"


@pytest.mark.parametrize(
    "use",
    [
        "ctx.comm:allreduce(small)",
        "ctx.comm:split(0)",
        "ctx.comm:sendrecv(small, 1 - ctx.rank, other, 1 - ctx.rank)",
        "tensor.matmul(small, other)",
    ],
)
def test_spare_blocks_make_room_for_the_libraries(gpu, use):
    body = f"""
        local small, other, all = tensor.ones({{ 2, 2 }}, nil, ctx.device), tensor.ones({{ 2, 2 }}, nil, ctx.device), {{}}
        repeat until not pcall(function() all[#all + 1] = tensor.zeros({{ 1 << 14 }}, nil, ctx.device) end)
        all = nil
        {use}
    """
    gpu.run(2, gpu.job(body), env={"DOUBLE_MIB": "16"})


def test_splits_that_all_have_dropped_are_destroyed(gpu):
    body = f"""
        local kept = ctx.comm:split(0)
        for turn = 1, 40 do
          local outer = ctx.comm:split(ctx.rank ~= turn % 3 and 0 or nil)
          if outer then outer:split(0):allreduce({ONES}) end
          held = turn % 5 == ctx.rank and outer or held
        end
        print(kept:allreduce({ONES}):sum())
    """
    assert gpu.run(3, gpu.job(body)).out == "12.0\n"


def test_an_upload_from_pinned_memory_has_been_read_when_it_returns(gpu):
    body = "local host = tensor.ones { 4 }; local t = host:to(ctx.device); host:fill(7); print(t:sum())"
    assert gpu.run(1, gpu.job(body), env={"DOUBLE_FAULT": "pinned"}).out == "4.0\n"


def test_two_slices_of_one_gpu_are_refused_before_nccl_does(gpu):
    assert "also for MIG slices" in gpu.run(2, gpu.job(ALLREDUCE), env={"DOUBLE_FAULT": "mig"}, status=1).err
