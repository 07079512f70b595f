"""The script that `jobrun submit` writes."""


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
