"""GPU jobs against the test double in tests/gpu. This is no evidence about real hardware."""

import json

import pytest
from harness import ROOT

ALLREDUCE = 'print(ctx.comm:allreduce(tensor.ones({ 4 }, "float32", ctx.device)):sum())'


@pytest.mark.parametrize("ranks", [1, 2, 4])
@pytest.mark.parametrize("suite, cases", [("collectives.lua", 8), ("kernels.lua", 4)])
def test_the_suites_pass_on_the_device(gpu, ranks, suite, cases):
    result = gpu.suite(suite, ranks, "--backend", "nccl")
    assert result.out == f"{cases} passed\n"
    assert "device cuda, back end nccl" in result.err


def test_layers_have_the_right_gradients(gpu):
    assert gpu.suite("training.lua", 2).out == "6 passed\n"


def test_the_builtin_back_end_lets_ranks_share_a_gpu(gpu):
    assert gpu.suite("collectives.lua", 2, "--backend", "builtin", env={"DOUBLE_GPUS": "1"}).out == "8 passed\n"


def test_a_nonblocking_nccl_is_waited_for(gpu):
    job = gpu.job(f"ctx.comm = ctx.comm:split(0); {ALLREDUCE}")
    assert gpu.run(2, job, env={"DOUBLE_FAULT": "nonblocking"}).out == "8.0\n"


def test_the_example_gives_the_cpus_losses(gpu):
    losses = {}
    for device in "cuda", "cpu":
        gpu(
            "-n",
            2,
            "--dir",
            device,
            "--device",
            device,
            ROOT / "configs/fashion_mnist.lua",
            "seed=1",
            "max_steps=10",
            "channels=2",
            "stride=7",
        )
        rows = map(json.loads, (gpu.folder / device / "metrics.jsonl").read_text().splitlines())
        losses[device] = [row.get("loss", row.get("accuracy")) for row in rows]
    assert losses["cuda"] == pytest.approx(losses["cpu"], abs=1e-3)


def test_auto_gives_each_gpu_a_rank(gpu):
    lines = gpu(
        gpu.job("ctx:print(ctx.device, ctx.backend, ctx.comm:allreduce(tensor.ones { 1 }):sum())")
    ).out.splitlines()
    assert sorted(lines) == [f"[rank {rank}] cuda:{rank}\tnccl\t4.0" for rank in range(4)]


def test_one_visible_gpu_each_is_device_0(gpu):
    keys = 'launch = { env = { CUDA_VISIBLE_DEVICES = "${rank:local}", DOUBLE_GPUS = 1 } }'
    assert sorted(gpu.run(2, gpu.job("ctx:print(ctx.device)", keys)).out.splitlines()) == [
        "[rank 0] cuda:0",
        "[rank 1] cuda:0",
    ]


def test_device_cpu_loads_nothing(gpu):
    assert gpu(gpu.job("print(ctx.world_size)"), "--device", "cpu", env={"DOUBLE_FAULT": "loaded"}).out == "1\n"


def test_a_broken_driver_is_warned_of_unless_a_gpu_was_asked_for(gpu):
    job, env = gpu.job("print(ctx.device)"), {"DOUBLE_FAULT": "init"}
    assert "running on the CPU: CUDA failed in cuInit: driver mismatch" in gpu(job, env=env).err
    assert "driver mismatch" in gpu(job, "--device", "cuda", env=env, status=2).err


def test_a_loop_of_collectives_never_waits_for_the_stream(gpu):
    job = gpu.job(
        'local t = tensor.ones({ 4 }, "int32", ctx.device); for _ = 1, 500 do ctx.comm:allreduce(t, "max") end'
    )
    assert int(gpu.run(2, job, env={"DOUBLE_COUNT_WAITS": "1"}).out.split()[-1]) < 5


@pytest.mark.parametrize(
    "env, status, expected",
    [
        ({"DOUBLE_GPUS": "1"}, 2, "2 ranks need as many GPUs, and 1 is visible"),
        ({"DOUBLE_GPUS": "0"}, 2, "no GPU is visible"),
        ({"JOBRUN_NCCL": "/absent/libnccl.so.2"}, 1, "Tried:\n  /absent/libnccl.so.2: "),
        ({"JOBRUN_NVRTC": "absent.so"}, 1, "cannot load NVRTC"),
        ({"DOUBLE_FAULT": "old", "JOBRUN_NCCL": "./libnccl.so.2"}, 1, "libnccl.so.2: it is version 2.14"),
        ({"DOUBLE_FAULT": "other version"}, 1, "/libnccl.so.2), and rank 1 on "),
        (
            {"DOUBLE_FAULT": "failed init"},
            1,
            "NCCL failed in ncclCommInitRank: unhandled system error: the double's own text",
        ),
        ({"DOUBLE_FAULT": "stuck init"}, 124, "ncclCommInitRank has not returned after 1 s"),
        ({"DOUBLE_FAULT": "blocked"}, 124, "allreduce"),
        ({"DOUBLE_FAULT": "hang"}, 124, "the GPU's work up to allreduce(4 x float32 on the GPU, sum) timed out"),
        ({"DOUBLE_FAULT": "async"}, 1, "remote process exited or there was a network error: the double's own text"),
        ({"DOUBLE_FAULT": "attribute"}, 1, "CUDA failed in cuDeviceGetAttribute"),
        ({"DOUBLE_FAULT": "cubin", "XDG_CACHE_HOME": "/dev/null"}, 1, "NVRTC cannot compile the kernels"),
        ({"DOUBLE_FAULT": "unanswered"}, 1, "NCCL failed in ncclCommGetAsyncError"),
        ({"DOUBLE_FAULT": "launch"}, 1, "(error 719)"),
    ],
)
def test_a_fault_ends_the_job_with_one_message(gpu, double, env, status, expected):
    (gpu.folder / "libnccl.so.2").symlink_to(double.nccl)
    arguments = ["--device", "cuda", "--collective-timeout", 1]
    assert (
        expected in gpu.run(2, gpu.job(ALLREDUCE), *arguments, env={"DOUBLE_FAULT_RANK": "1", **env}, status=status).err
    )


def test_ranks_on_one_gpu_are_refused_unless_their_host_ids_differ(gpu):
    job = gpu.job(ALLREDUCE)
    assert "ranks 0 and 1 share one GPU" in gpu("-n", 2, job, "--env", "DOUBLE_GPUS=1", status=1).err
    assert gpu("-n", 2, job, "--env", "NCCL_HOSTID=h${rank:global}", env={"DOUBLE_GPUS": "1"}).out == "8.0\n"


def test_a_peer_that_dies_with_work_pending_is_blamed(gpu):
    job = gpu.job("""
        local t = ctx.comm:allreduce(tensor.ones({ 4 }, "float32", ctx.device))
        if ctx.rank == 1 then os.execute("kill -9 " .. ctx.pid) end
        t:sum()
    """)
    assert "rank 1 on " in gpu.run(2, job, status=137).err


@pytest.mark.parametrize(
    "made, expected",
    [
        ("{ 4 + ctx.rank }, nil, ctx.device", "5 x float32 on the GPU"),
        ('{ 4 }, nil, ctx.is_main and "cpu" or "cuda"', "(4 x float32, sum)"),
    ],
)
def test_ranks_that_disagree_are_told_before_nccl_is(gpu, made, expected):
    err = gpu.run(2, gpu.job(f"ctx.comm:allreduce(tensor.zeros({made}))"), status=1).err
    assert "(4 x float32 on the GPU, sum)" in err
    assert expected in err


def test_a_full_gpu_first_takes_back_dropped_tensors(gpu):
    job = gpu.job("""
        for size = 20, 40 do tensor.ones({ size << 16 }, "float32", ctx.device) end
        print "fitted"
        tensor.zeros({ 1 << 24 }, "float32", ctx.device)
    """)
    result = gpu.run(1, job, env={"DOUBLE_MIB": "14"}, status=1)
    assert result.out == "fitted\n"
    assert "out of memory on cuda:0: 64 MiB asked for, and 13 of 14 MiB are free" in result.err
