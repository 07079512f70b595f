"""`jobrun submit` deletes nothing once a job may exist."""

import json
import shutil

import pytest
from harness import needs_slurm, wait_until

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


def job_number(result):
    return result.out.split()[6].rstrip(",")


@needs_slurm
def test_a_job_inherits_nothing_of_the_step_that_submits_it_and_keeps_its_setup(jobrun, slurm):
    keys = 'launch = { nodes = 2, slurm = { export = "SLURM_CONF", setup = "export SET=up" } }'
    inner = jobrun.job('print(os.getenv "SET", os.getenv "SLURM_CPU_BIND_LIST", ctx.world_size)', keys)
    wrapper = slurm.wrapper(jobrun, "srun", "-n1", "env", "SLURM_CPU_BIND_LIST=0x1", "RANK=3", "WORLD_SIZE=4")
    for name, flags in ("all", ["--slurm", "export=ALL"]), ("none", []):
        jobrun.dir = jobrun.folder / name
        number = job_number(jobrun("submit", "--dir", jobrun.dir, inner, *flags, wrapper=wrapper))
        slurm.wait()
        assert (jobrun.log(0), (jobrun.dir / f"slurm-{number}.out").read_text().count("warn")) == ("up\tnil\t2\n", 0)


@needs_slurm
def test_a_run_that_slurm_has_dropped_or_stopped_is_told_and_queued_again(jobrun, slurm):
    jobrun.wrapper = slurm.wrapper(jobrun)
    job = jobrun.job(
        'print(ctx.opt.n, "ready"); while ctx.opt.n == 1 and not ctx:should_stop() do ctx:sleep(0.01) end', "n = 1"
    )
    number = job_number(jobrun("submit", "--nodes", 2, "--dir", jobrun.dir, job, "--slurm", "hold=true"))
    assert "job: submitted" in jobrun("status", jobrun.dir).out
    assert "in Slurm's queue" in jobrun("submit", jobrun.dir, status=2).err
    slurm.ask("scancel", number)
    slurm.wait()
    assert "job: died" in (said := jobrun("status", jobrun.dir).out) and "Slurm no longer has its job" in said

    number = job_number(jobrun("submit", jobrun.dir, "--slurm", "hold=false"))
    jobrun.wait_for_logs(2)
    slurm.ask("scancel", "--signal=USR1", number)
    slurm.wait()
    assert f"to go on: jobrun submit {jobrun.dir}" in (jobrun.dir / f"slurm-{number}.out").read_text()

    assert "did not take" in jobrun("submit", jobrun.dir, "--slurm", "partition=none", status=2).err
    assert (jobrun.status()["state"], jobrun.log(1)) == ("stopped", "1\tready\n")
    jobrun("submit", jobrun.dir, "n=2", "--slurm", "partition=main")
    slurm.wait()
    assert (jobrun.status()["state"], jobrun.log(1)) == ("succeeded", "1\tready\n2\tready\n")


@needs_slurm
def test_a_sweep_past_slurms_array_size_is_several_arrays_and_what_fails_can_be_queued_again(jobrun, slurm):
    jobrun.wrapper = slurm.wrapper(jobrun)
    job = jobrun.job("assert(ctx.opt.n ~= 4 or ctx.resumed)", "n = 0, sweep = { n = { 1, 2, 3, 4 } }")
    assert "4 runs as Slurm jobs" in jobrun("submit", "--dir", jobrun.dir, "--parallel", 3, job).out
    slurm.wait()
    assert "3 succeeded" in jobrun("status", jobrun.dir).out
    assert "1 run as Slurm job" in jobrun("submit", jobrun.dir).out
    slurm.wait()
    assert [jobrun.status(jobrun.dir / f"{n}-n={n}")["attempts"] for n in (1, 2, 3, 4)] == [1, 1, 1, 2]
    assert "has succeeded" in jobrun("submit", jobrun.dir, status=2).err


@needs_slurm
def test_a_run_that_slurm_has_requeued_is_not_queued_twice(jobrun, slurm):
    jobrun.wrapper = slurm.wrapper(jobrun)
    job = jobrun.job('print "ready"; ctx:sleep(ctx.resumed and 0 or 1000)')
    number = job_number(jobrun("submit", "--dir", jobrun.dir, job))
    jobrun.wait_for_logs(1)
    slurm.ask("scontrol", "requeuehold", number)
    wait_until(lambda: jobrun.status()["state"] == "stopped")
    assert "in Slurm's queue" in jobrun("submit", jobrun.dir, status=2).err
    assert "will start it again" in jobrun("resume", jobrun.dir).err
    slurm.ask("scancel", number)
    slurm.wait()


def test_a_run_that_would_be_queued_at_another_size_is_warned_of(jobrun):
    jobrun.run("cpu", jobrun.job(""))
    status = {**jobrun.status(), "world_size": 4}
    (jobrun.dir / "status.json").write_text(json.dumps(status))
    assert "the run had 4 ranks" in jobrun("submit", "--dry-run", jobrun.dir).err
    assert "warning" not in jobrun("submit", "--dry-run", jobrun.dir, "--nodes", 2, "-n", 2).err
