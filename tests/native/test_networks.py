"""Networks that are built against jobrun.h."""

import shutil

import pytest
from harness import CUDA, ROOT, needs
from native_networks import build

EXAMPLES = ROOT / "examples/native/networks"
PROBE = ROOT / "tests/native/probe.c"
NVCC = shutil.which("nvcc") or CUDA and shutil.which(CUDA / "bin/nvcc")


def test_the_c_example_trains_and_declares_its_options(jobrun):
    config = build(jobrun, EXAMPLES / "line.c")
    assert jobrun.run(3, config).out == "y = 3.000 x + 1.000\n"
    assert (jobrun.dir / "metrics.jsonl").read_text().count("loss") == 100
    assert "the step size" in jobrun(config, "--help").out
    assert "at least 0" in jobrun(config, "lr=-1", status=2).err


@needs(NVCC, "nvcc")
def test_the_cuda_example_compiles_and_loads(jobrun):
    config = build(jobrun, EXAMPLES / "ramp.cu", (NVCC, "-Xcompiler", "-fPIC"))
    assert "networks.ramp: this network needs a GPU" in jobrun(config, "--device", "cpu", status=1).err


@pytest.mark.parametrize("where", ["jobrun", "gpu"])
def test_every_function_of_the_header(request, where):
    jobrun = request.getfixturevalue(where)
    jobrun.run(2, build(jobrun, PROBE))


def test_a_network_saves_and_goes_on(jobrun):
    config = build(jobrun, ROOT / "tests/native/counter.c")
    jobrun.run(2, config, "--", "a b", "-c")
    jobrun("resume", jobrun.dir, "steps=5")
    assert jobrun.log(1) == "resumed 0 at -1, own 0: <a b> <-c> 3 3\nresumed 1 at 3, own 1: <a b> <-c> 5 5\n"
    jobrun("resume", "-n", 3, jobrun.dir, "steps=6")
    assert jobrun.log(1).endswith("resumed 1 at 5, own 0: <a b> <-c> 6 1\n")
    assert jobrun("-q", config, "start=out/*.safetensors").out == "resumed 0 at -1, own 0: 9 0\n"


@pytest.mark.parametrize(
    "state, status, expected",
    [
        ("{ model = { total = tensor.from({ 0, 7 }, 'int64') } }", 0, ": 10 0"),
        ("{ model = { total = tensor.ones { 3 } } }", 1, "'model.total' with the shape [3], and the network's is [2]"),
        ("{ ['model.totl'] = tensor.ones { 2 } }", 1, "has no tensor 'model.total'; did you mean 'model.totl'?"),
    ],
)
def test_a_network_starts_from_a_file_that_fits(jobrun, state, status, expected):
    jobrun(jobrun.job(f"require('jobrun.checkpoint').write('w.safetensors', {state})"))
    result = jobrun(build(jobrun, ROOT / "tests/native/counter.c"), "start=w.safetensors", status=status)
    assert expected in result.out + result.err


def test_a_library_with_cmakes_prefix_is_named(jobrun):
    config = build(jobrun, EXAMPLES / "line.c")
    (jobrun.folder / "networks/line.so").rename(jobrun.folder / "networks/libline.so")
    assert "rename networks/libline.so to line.so" in jobrun(config, status=2).err


def test_a_crash_is_reported(jobrun):
    assert "failed: killed by SIGSEGV" in jobrun.run(2, build(jobrun, PROBE), "crash=1", status=139).err


@pytest.mark.parametrize(
    "source, expected",
    [
        ("int other;", "must define `const struct jobrun_network jobrun_network`"),
        ("const struct jobrun_network jobrun_network = {99, 0, (void *)1};", "built for version 99"),
        ('const struct jobrun_network jobrun_network = {1, "a: [", (void *)1};', "networks/bad.so (options):2"),
        ("__attribute__((constructor)) void crash(void) { __builtin_trap(); }", "cannot load networks/bad.so: "),
    ],
)
def test_a_faulty_library_is_refused_before_any_rank_starts(jobrun, source, expected):
    jobrun.write("bad.c", f"#include <jobrun.h>\n{source}")
    assert expected in jobrun(build(jobrun, jobrun.folder / "bad.c"), status=2).err
