"""jobrun against NVIDIA's real libraries and headers, without a GPU."""

import re
import subprocess

import pytest
from harness import CUDA, ROOT, needs

pytestmark = needs(CUDA is not None, "the CUDA toolkit with NCCL")
PREPARE = (
    'local cuda = require "jobrun.internal.c.cuda"; require("jobrun.internal.platform.gpu_libraries").prepare(13000)\n'
)


@pytest.fixture
def real(jobrun):
    (jobrun.folder / "libcuda.so.1").symlink_to(next(CUDA.glob("**/stubs/libcuda.so")))
    jobrun.env.update(
        CUDA_HOME=str(CUDA), LD_LIBRARY_PATH=f"{jobrun.folder}:{CUDA}/lib64:{CUDA}/lib", NCCL_SOCKET_IFNAME="lo"
    )
    jobrun.env["ASAN_OPTIONS"] += ":detect_leaks=0"
    return jobrun


def test_our_declarations_match_the_headers():
    includes = [f"-I{path}" for path in (ROOT / "src", CUDA / "include", *CUDA.glob("targets/*/include"))]
    subprocess.run(["cc", "-fsyntax-only", "-Werror", *includes, ROOT / "tests/gpu/abi_check.c"], check=True)


def test_every_symbol_resolves(real):
    body = 'require("jobrun.internal.platform.gpu_libraries").devices(); for _, name in ipairs { "driver", "nccl", "cublas", "nvrtc" } do assert(cuda.load(name)) end'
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


@pytest.mark.parametrize("architecture", [80, 90])
def test_nvrtc_compiles_every_kernel(real, architecture):
    real.run(
        1,
        real.job(PREPARE + f'io.open("cubin", "w"):write(assert(cuda.compile({architecture}))):close()'),
        "--device",
        "cpu",
    )
    launched = re.findall(r"^LAUNCHER\((\w+)", (ROOT / "src/cuda/launch.c").read_text(), re.M)
    assert len(launched) == 13
    assert all(f"\0jr_{name}_kernel\0".encode() in (real.folder / "cubin").read_bytes() for name in launched)
