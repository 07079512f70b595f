"""jobrun under a real Slurm, and under its variables."""

import os
import subprocess

import pytest
from cluster import FACTS, facts, free_port, run
from harness import BINARY, PATIENCE, needs_slurm
from jobs import SUITE
from other_launchers import PLACE, STEP


@needs_slurm
@pytest.mark.xdist_group("slurm")
class TestUnderSlurm:
    def test_uneven_tasks_are_ranks(self, jobrun, slurm):
        jobrun(jobrun.job(FACTS), wrapper=slurm.wrapper(jobrun, "srun", "-N2", "-n5"))
        rows = facts(jobrun, *PLACE)
        assert [row[0] for row in rows] == list(range(5))
        assert all(
            [row[1:3] for row in rows if row[3] == node] == [(index, size) for index in range(size)]
            for node in (0, 1)
            for size in [sum(row[3] == node for row in rows)]
        )
        assert set(facts(jobrun, "launcher", "nodes", "sum")) == {("slurm", 2, 5)}

    def test_the_suite_passes_with_ranks_dealt_round_the_nodes(self, jobrun, slurm):
        assert (
            jobrun(SUITE, wrapper=slurm.wrapper(jobrun, "srun", "-N2", "-n4", "--distribution=cyclic")).out
            == "8 passed\n"
        )

    def test_one_task_on_each_node_supervises_its_ranks(self, jobrun, slurm):
        jobrun(
            "-n",
            4,
            jobrun.job(FACTS, 'size = "${run:world_size}"'),
            wrapper=slurm.wrapper(jobrun, "srun", "-N2", "--ntasks-per-node=1"),
        )
        assert facts(jobrun, *PLACE) == [(rank, rank % 4, 4, rank // 4, 2) for rank in range(8)]
        assert facts(jobrun)[7]["opt"]["size"] == 8

    def test_a_heterogeneous_step_is_one_job(self, jobrun, slurm):
        jobrun(jobrun.job(FACTS), wrapper=slurm.wrapper(jobrun, "srun", "-wn2", "-n1", ":", "-wn1", "-n3"))
        assert facts(jobrun, *PLACE) == [(0, 0, 1, 0, 2), (1, 0, 3, 1, 2), (2, 1, 3, 1, 2), (3, 2, 3, 1, 2)]

    def test_an_interactive_shell_is_no_rank_and_a_step_inside_it_is(self, jobrun, slurm):
        job = jobrun.job('print("<" .. ctx.launcher .. " " .. ctx.world_size .. ">")')
        ours, theirs = os.openpty()
        command = slurm.wrapper(jobrun, "srun", "-N1", "-n4", "--pty", "bash", "--norc")
        with subprocess.Popen(command, env=jobrun.env, stdin=theirs, stdout=theirs, stderr=theirs) as shell:
            os.write(ours, f"{BINARY} -n 2 {job} >a; srun --overlap -n3 {BINARY} {job} >b; exit\n".encode())
            try:
                shell.wait(PATIENCE)
            finally:
                shell.terminate()
                os.close(ours)
                os.close(theirs)
        assert [(jobrun.folder / name).read_text() for name in "ab"] == ["<jobrun 2>\n", "<slurm 3>\n"]

    def test_a_submitted_range_goes_on_without_a_task_that_dies(self, jobrun, slurm):
        body = """
            if ctx.attempt == 0 and ctx.rank == 1 then os.execute "kill -9 $(ps -o ppid= -p $PPID)" end
            print(ctx.comm:allreduce(1))
        """
        jobrun("submit", "--nodes", "1:2", "--dir", jobrun.dir, jobrun.job(body), wrapper=slurm.wrapper(jobrun))
        slurm.wait()
        assert jobrun.status().items() >= {"state": "succeeded", "attempts": 2, "world_size": 1}.items()

    def test_a_requeued_exec_resumes(self, jobrun, slurm):
        jobrun.write("train.sh", '[ "$JOBRUN_RESUMED" = 1 ] && echo again || { echo ready; exec sleep 1000; }')
        jobrun.write("batch.sh", f"#!/bin/sh\nsrun {BINARY} exec --dir run sh train.sh\n")
        command = slurm.wrapper(jobrun, "sbatch", "--parsable", "-N2", "batch.sh")
        number = run(*command, env=jobrun.env, capture_output=True, text=True).stdout.strip()
        jobrun.wait_for_logs(2)
        slurm.requeue(number)
        slurm.wait()
        assert (jobrun.log(1), jobrun.status()["attempts"]) == ("ready\nagain\n", 2)

    def test_pmi2_brings_mpi(self, jobrun, slurm):
        jobrun.env["ASAN_OPTIONS"] += ":detect_leaks=0"
        jobrun.env["JOBRUN_TOKEN"] = "a secret"
        result = jobrun("-q", jobrun.job(FACTS), wrapper=slurm.wrapper(jobrun, "srun", "-N2", "-n2", "--mpi=pmi2"))
        assert (facts(jobrun, "launcher", "backend", "sum"), result.err) == ([("slurm", "mpi", 2)] * 2, "")

    def test_a_batch_script_is_no_rank_and_the_innermost_launcher_counts(self, jobrun, slurm):
        jobrun.job("print(ctx.launcher, ctx.world_size)")
        script = "jobrun -q -n 2 job.lua; jobrun --nodes 2 job.lua; srun -N1 -n1 mpirun.mpich -launcher fork -hosts localhost -n 3 jobrun -q job.lua"
        lines = slurm.batch(jobrun, script, "-N2", "-n4").splitlines()
        assert "it runs on this one only; start jobrun with srun" in lines[0]
        assert "Slurm's batch script" in lines[2]
        assert (lines[1], lines[-1]) == ("jobrun\t2", "pmi\t3")

    def test_a_program_gets_torchruns_variables(self, jobrun, slurm):
        script = 'echo "$RANK $WORLD_SIZE $LOCAL_RANK $GROUP_RANK $MASTER_ADDR:$MASTER_PORT"'
        lines = sorted(
            jobrun(
                "exec", "sh", "-c", script, wrapper=slurm.wrapper(jobrun, "srun", "-N2", "--ntasks-per-node=2")
            ).out.splitlines()
        )
        assert [line.split()[2:6] for line in lines] == [
            [str(rank), "4", str(rank % 2), str(rank // 2)] for rank in range(4)
        ]
        assert len({line.split()[6] for line in lines}) == 1

    def test_submit_runs_a_sweep_as_an_array_with_the_description_of_that_moment(self, jobrun, slurm):
        keys = """n = 0, note = "${env:NOTE}", sweep = { n = { 1, 2 } },
            launch = { nodes = 2, ranks_per_node = 2, slurm = { time = "0:05:00", comment = 'a "b" #c $(touch x)', setup = { "export SET=up" } } }"""
        job = jobrun.job(
            'print(ctx.opt.note, ctx.comm:allreduce(ctx.opt.n), os.getenv "SET", ctx.args[1], ctx.resumed)', keys
        )
        jobrun.dir = jobrun.folder / "it's 100% $(odd)"
        result = jobrun(
            "submit",
            "--dir",
            jobrun.dir,
            job,
            "--slurm",
            "hold=true",
            "--",
            "a b",
            env={"NOTE": "then"},
            wrapper=slurm.wrapper(jobrun),
        )
        number = result.out.split()[6].rstrip(",")
        assert 'Comment=a "b" #c $(touch x)' in slurm.ask("scontrol", "show", "job", number)
        assert jobrun.status(jobrun.dir / "1-n=1")["state"] == "submitted"
        jobrun.write(job, (jobrun.folder / job).read_text().replace("${env:NOTE}", "now").encode())
        slurm.ask("scontrol", "release", number)
        slurm.wait()
        assert [(jobrun.dir / f"{n}-n={n}/rank3.log").read_text() for n in (1, 2)] == [
            f"then\t{4 * n}\tup\ta b\tfalse\n" for n in (1, 2)
        ]
        assert "warning" not in (jobrun.dir / f"slurm-{number}_1.out").read_text()

    def test_a_job_that_slurm_rejects_leaves_no_run(self, jobrun, slurm):
        assert (
            "invalid partition"
            in jobrun(
                "submit",
                "--dir",
                jobrun.dir,
                jobrun.job(""),
                "--slurm",
                "partition=none",
                wrapper=slurm.wrapper(jobrun),
                status=2,
            ).err
        )
        assert not jobrun.dir.exists()

    def test_a_requeued_job_reuses_its_directory(self, jobrun, slurm):
        job = jobrun.job('print(ctx.resumed and "again" or "ready"); ctx:sleep(ctx.resumed and 0 or 1000)')
        number = (
            jobrun("submit", "--nodes", 2, "--dir", jobrun.dir, job, wrapper=slurm.wrapper(jobrun))
            .out.split()[6]
            .rstrip(",")
        )
        jobrun.wait_for_logs(2)
        slurm.requeue(number)
        slurm.wait()
        assert (jobrun.log(1), jobrun.status()["attempts"]) == ("ready\nagain\n", 2)


@pytest.mark.parametrize("arguments", [[], ["--dir", "out/${now:%s}-${env:SLURM_JOB_ID}"], ["--sweep", "+n=[1,2]"]])
def test_a_requeue_is_known_by_its_variables(jobrun, arguments):
    job = jobrun.job("print(ctx.resumed, ctx.seed); assert(ctx.resumed or ctx.opt.n == 1)")
    first = jobrun(job, *arguments, env=STEP, status=1).out.split()
    jobrun(job, *arguments, env={**STEP, "SLURM_JOB_ID": "8"}, status=1)
    assert jobrun(job, *arguments, env={**STEP, "SLURM_RESTART_COUNT": "1"}).out == f"true\t{first[1]}\n"


def test_a_requeued_exec_finds_its_own_run_though_its_place_has_changed(jobrun):
    def start(program, port, restarts):
        flags = ["--master-port", port, "--nproc-per-node", 2, "--local-ranks-filter", 1]
        env = {**STEP, "SLURM_RESTART_COUNT": restarts}
        return jobrun("exec", *flags, "sh", "-c", f"echo {program} $JOBRUN_RESUMED", env=env).out

    assert [start(program, free_port(), "0") for program in "ab"] == ["[rank 1] a 0\n", "[rank 1] b 0\n"]
    assert [start(program, free_port(), "1") for program in "abc"] == [f"[rank 1] {x}\n" for x in ("a 1", "b 1", "c 0")]


@pytest.mark.parametrize(
    "hosts, expected",
    [
        ("a,b[001,003],c", "a, b001, b003 and c"),
        ("c[1-2]", "c1 and c2"),
        ("n-[09-11]", "n-09, n-10 and n-11"),
        ("r[1-2]n[7,8]", "r1n7, r1n8, r2n7 and r2n8"),
    ],
)
def test_node_lists_are_expanded(jobrun, hosts, expected):
    assert expected in jobrun("doctor", env={**STEP, "SLURM_STEP_NODELIST": hosts}, status=None).out
