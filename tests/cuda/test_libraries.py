"""jobrun against NVIDIA's real libraries and headers, without a GPU."""

import re
import subprocess

import pytest
from harness import BINARY, CUDA, ROOT, needs

NVML = ROOT / ".tools/nvml"
PREPARE = """local cuda, libraries = require "jobrun.internal.c.cuda", require "jobrun.internal.platform.gpu_libraries"
    libraries.prepare { driver_version = 13000, architecture = tonumber(ctx.args[1]) or 90 }
"""
pytestmark = needs(CUDA is not None and NVML.exists(), "the CUDA toolkit with NCCL, and `scripts/conda-tools nvml`")


@pytest.fixture
def real(jobrun):
    (jobrun.folder / "libcuda.so.1").symlink_to(next(CUDA.glob("**/stubs/libcuda.so")))
    (jobrun.folder / "libnvidia-ml.so.1").symlink_to(next(NVML.glob("**/stubs/libnvidia-ml.so")))
    jobrun.env.update(CUDA_HOME=str(CUDA), LD_LIBRARY_PATH=str(jobrun.folder), NCCL_SOCKET_IFNAME="lo")
    jobrun.env["ASAN_OPTIONS"] += ":detect_leaks=0"
    return jobrun


def test_our_declarations_match_the_headers():
    includes = [
        f"-I{path}"
        for path in (ROOT / "src", CUDA / "include", *CUDA.glob("targets/*/include"), *NVML.glob("targets/*/include"))
    ]
    subprocess.run(["cc", "-fsyntax-only", "-Werror", *includes, ROOT / "tests/gpu/abi_check.c"], check=True)


def test_every_symbol_resolves(real):
    body = 'for _, name in ipairs { "driver", "nvml", "nccl", "cublas", "nvrtc" } do assert(libraries.load(name)) end'
    real.run(1, real.job(PREPARE + body), "--device", "cpu")


def test_the_stub_driver_is_named(real):
    assert "cuInit: libcuda is the toolkit's stub" in real(real.job(""), "--device", "cuda", status=2).err


def test_no_driver_is_named(jobrun):
    err = jobrun(jobrun.job(""), "--device", "cuda", status=None, env={"CUDA_VISIBLE_DEVICES": ""}).err
    assert "cannot load the NVIDIA driver; install it, or use --device cpu" in err or "no GPU is visible" in err


def test_a_real_id_reaches_every_rank_and_init_fails_cleanly(real):
    job = real.job(
        PREPARE
        + """
        local id = ctx.comm:broadcast_value(ctx.is_main and assert(cuda.make_id()))
        assert(#id == 128 and id:find "[^%z]" and ctx.comm:allgather_value(id)[3] == id)
        ctx:print(cuda.join(ctx.comm, id))
    """
    )
    assert (
        real.run(3, job, "--device", "cpu").out.count("nil\tNCCL failed in ncclCommInitRank: unhandled cuda error") == 3
    )


@pytest.mark.parametrize("architecture, target", [(90, "sm_90"), (990, "compute_1")])
def test_nvrtc_from_a_wheel_compiles_every_kernel_with_no_help_from_the_loader(real, architecture, target):
    wheel = real.folder / "venv/lib/python3.12/site-packages/nvidia/cu13/lib"
    wheel.mkdir(parents=True)
    for path in [*CUDA.glob("lib*/libnvrtc.so.13"), *CUDA.glob("lib*/libnvrtc-builtins.so.13.?")]:
        if not (wheel / path.name).exists():
            (wheel / path.name).symlink_to(path)
    body = """
        print(assert(libraries.load "nvrtc").path, libraries.target())
        io.open("image", "w"):write(assert(cuda.compile(libraries.target()))):close()
    """
    loader = re.search(rb"/lib[\w/]*/ld-linux[\w.-]+", BINARY.read_bytes()[:4096])[0].decode()
    env = {"VIRTUAL_ENV": str(real.folder / "venv"), "CUDA_HOME": "/none"}
    words = [real.job(PREPARE + body), "--device", "cpu", "--", architecture]
    assert real.run(1, *words, env=env, wrapper=[loader, "--inhibit-cache"]).out.startswith(
        f"{wheel}/libnvrtc.so.13\t{target}"
    )
    launched = re.findall(r"^LAUNCHER\((\w+)", (ROOT / "src/cuda/launch.c").read_text(), re.M)
    assert len(launched) == 13
    assert all(f"jr_{name}_kernel".encode() in (real.folder / "image").read_bytes() for name in launched)
