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
