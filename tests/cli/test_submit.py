"""`jobrun submit` deletes nothing once a job may exist."""

import shutil

import pytest
from harness import needs_slurm

pytestmark = pytest.mark.xdist_group("slurm")


def with_sbatch(jobrun, script):
    """Puts a site's wrapper before the real sbatch."""
    jobrun.write("bin/sbatch", f"#!/bin/sh\n{script.replace('sbatch', shutil.which('sbatch') or 'false')}\n")
    (jobrun.folder / "bin/sbatch").chmod(0o755)
    return {"PATH": f"{jobrun.folder}/bin:{jobrun.env['PATH']}"}


@needs_slurm
@pytest.mark.parametrize(
    "script, status, expected",
    [
        ('echo "2027 maintenance on Friday"; sbatch "$@"; echo "Have a nice day"', 0, "as Slurm job "),
        ('sbatch "$@" >/dev/null', 0, "whose id"),
        ('sbatch "$@" >/dev/null; echo "Socket timed out" >&2; exit 1', 2, "Slurm may have the job"),
    ],
)
def test_a_job_that_slurm_has_taken_keeps_its_directory(jobrun, slurm, script, status, expected):
    wrapper, job = slurm.wrapper(jobrun), jobrun.job('print "ran"')
    result = jobrun("submit", "--dir", jobrun.dir, job, env=with_sbatch(jobrun, script), wrapper=wrapper, status=status)
    assert expected in result.out + result.err
    slurm.wait()
    assert jobrun.log(0) == "ran\n"
    assert expected != "as Slurm job " or f"job {jobrun.status()['slurm_job']}," in result.out


@needs_slurm
def test_waiting_for_a_job_that_fails_gives_its_status_and_keeps_it(jobrun, slurm):
    words = ["--dir", jobrun.dir, "--slurm", "wait=true", jobrun.write("c.yaml", "command: [sh, -c, exit 3]")]
    assert "submitted 1 run" in jobrun("submit", *words, wrapper=slurm.wrapper(jobrun), status=3).out
    assert jobrun.status()["exit_code"] == 3


def test_without_sbatch_only_what_jobrun_wrote_is_removed(jobrun):
    for name in "job.sbatch", "rank0.log":
        jobrun.write(f"run/{name}", "mine")
    assert "did not take" in jobrun("submit", "--dir", "run", jobrun.job(""), env={"PATH": "/none"}, status=2).err
    assert {path.name: path.read_text() for path in jobrun.dir.iterdir()} == {
        "job.sbatch.1": "mine",
        "rank0.log": "mine",
    }


def test_a_script_with_a_value_of_the_environment_is_its_owners_alone(jobrun):
    job = jobrun.job("", 'launch = { slurm = { setup = "export KEY=${env:KEY}" } }')
    jobrun("submit", "--dir", "run", job, env={"KEY": "x", **with_sbatch(jobrun, "echo 1")}, umask=0o022)
    assert (jobrun.dir / "job.sbatch").stat().st_mode & 0o777 == 0o600
