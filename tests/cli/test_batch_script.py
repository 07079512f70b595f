"""The script that `jobrun submit` writes."""

import re

import pytest


def test_a_dry_run_prints_the_script_and_makes_nothing(jobrun):
    script = jobrun(
        "submit",
        "--dry-run",
        "--nodes",
        3,
        jobrun.job("", "launch = { slurm = { gpus_per_node = 8, exclusive = true } }"),
    ).out
    assert {"#SBATCH --nodes=3", "#SBATCH --gpus-per-node=8", "#SBATCH --exclusive"} <= set(script.splitlines())
    assert not (jobrun.folder / "runs").exists()
    assert "one line" in jobrun("submit", "--dry-run", "job.lua", "--slurm", "comment=a\ntouch x", status=2).err


def test_parallel_throttles_an_array_only_if_it_is_given(jobrun):
    words = ["submit", "--dry-run", jobrun.job("", "n = 0"), "--sweep", "n=[1,2,3]"]
    for flags, array in ([], ""), (["--parallel=auto"], ""), (["--parallel=1"], "%1"), (["--parallel", 2], "%2"):
        assert f"#SBATCH --array=1-3{array}" in jobrun(*words, *flags).out.splitlines()


@pytest.mark.parametrize(
    "given, flags, cores",
    [
        ("gpus_per_node = 4", [], 4),
        ("gpus_per_node = 'a100:2,v100:1'", [], 3),
        ("gres = 'tmp:9,gpu:a100:8'", [], 8),
        ("gres = 'gpu'", [], 1),
        ("gpus = 8", ["--nodes", 2], 4),
        ("gpus_per_node = 4", ["-n", 2], 2),
        ("gpus_per_node = 4, cpus_per_task = 32", [], 32),
        ("gpus_per_node = 4, cpus_per_task = false", [], None),
        ("gpus_per_node = 4, cpus_per_gpu = 8", ["-n", 4], None),
        ("gpus_per_node = 4, exclusive = true", [], None),
        ("", [], None),
    ],
)
def test_each_rank_gets_a_core(jobrun, given, flags, cores):
    script = jobrun("submit", "--dry-run", *flags, jobrun.job("", f"launch = {{ slurm = {{ {given} }} }}")).out
    assert re.findall(r"#SBATCH --cpus-per-task=(.*)", script) == ([str(cores)] if cores else [])
