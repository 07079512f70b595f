"""A rehearsal of scripts/gpu-check on the test double, on a machine as bare as those that have GPUs."""

import glob
import shutil
import subprocess
import tarfile

import pytest
from harness import BINARY, PEERS, ROOT, needs_root, needs_torch

BARE = """
set -e
ip link set lo up
mount -t tmpfs none /usr/include
mount -t tmpfs none /usr/share/datasets
for path in $HIDDEN; do mount --bind /dev/null "$path"; done
exec "$@"
"""
BUILT_WITH = "openblas", "lua5", "yaml", "jansson", "sodium", "hwloc"


@pytest.fixture
def check(gpu):
    tree = gpu.folder / "tree"
    for name in "configs", "examples", "include", "scripts", "src", "tests/gpu", "tests/lua":
        shutil.copytree(ROOT / name, tree / name)
    subprocess.run([tree / "scripts/gpu-check", "--build"], env={**gpu.env, "JOBRUN": BINARY}, check=True)
    shutil.rmtree(tree / "src")
    needed = subprocess.run(["ldd", BINARY], capture_output=True, text=True, check=True).stdout
    libraries = [
        path for name in BUILT_WITH if f"lib{name}" not in needed for path in glob.glob(f"/usr/lib/*/lib{name}*.so*")
    ]
    gpu.env["HIDDEN"] = " ".join([shutil.which("cc"), *libraries])

    def run(*flags, **env):
        words = ["unshare", "--net", "--mount", "sh", "-c", BARE, "-", tree / "scripts/gpu-check", "--small", *flags]
        result = subprocess.run(
            [*words, "--nvcc", "absent", "--logs", gpu.folder / "logs"],
            env={**gpu.env, **env},
            stdout=subprocess.PIPE,
            text=True,
        )
        rows = [line.split("|")[1:3] for line in result.stdout.splitlines() if line.startswith("| ")]
        return result, {name.strip(): outcome.strip() for name, outcome in rows[1:]}

    return run


@needs_root
@needs_torch
@pytest.mark.slow
@pytest.mark.parametrize("gpus, skipped", [(2, []), (1, ["a rank that goes on alone"])])
def test_every_step_passes_that_the_double_can_run(check, gpus, skipped):
    result, steps = check("--timeout", "2", "--python", PEERS / "python", DOUBLE_GPUS=str(gpus))
    others = {name: outcome for name, outcome in steps.items() if outcome != "passed"}
    assert (result.returncode, len(steps)) == (0, 17), result.stdout
    assert others == dict.fromkeys(["the CUDA example", *skipped], "skipped")
    assert result.stdout.count("on the CPU only") == 3


@needs_root
def test_one_gpu_is_shared_and_what_it_cannot_show_is_said(check):
    result, steps = check("--only", "rank", "--timeout", "2", "--python", "/usr/bin/python3", DOUBLE_GPUS="1")
    assert result.returncode == 0 and "One GPU shows" in result.stdout, result.stdout
    assert (steps["a hung rank"], steps["a rank that goes on alone"]) == ("passed", "skipped")


@needs_root
def test_a_failed_gate_spares_the_other_steps_of_several_ranks_and_keeps_its_log(check, gpu):
    result, steps = check(
        "--only", "s", "--python", "/bin/false", DOUBLE_GPUS="1", DOUBLE_FAULT="failed init", DOUBLE_FAULT_RANK="1"
    )
    assert (result.returncode, steps["two ranks sum"], steps["collectives"]) == (1, "FAILED", "skipped")
    runs, log = sorted(gpu.folder.glob("logs/*/*"))
    assert "ncclCommInitRank" in log.read_text()
    with tarfile.open(runs) as archive:
        assert "runs/two-ranks-sum/status.json" in archive.getnames()


@needs_root
def test_a_python_that_cannot_answer_fails_its_steps(check):
    result, steps = check("--only", "warm", "--python", "/bin/false", DOUBLE_GPUS="1")
    assert (result.returncode, steps["a warm restart"]) == (1, "FAILED")
