"""`launch.parallel`. The GPUs are the stand-in's."""

import contextlib
import fcntl
import json
import os
import pty
import re
import select
import signal
import struct
import termios
from pathlib import Path

import pytest
from cluster import run_nodes
from harness import needs, wait_until

# A run tells what it was given, and ends with the status in its file `end-X`.
SCRIPT = """
    echo "$CUDA_VISIBLE_DEVICES|$OMP_NUM_THREADS|$MASTER_PORT|$(taskset -pc $$ | sed 's/.* //')" > draft-$0-$RANK
    mv draft-$0-$RANK began-$0-$RANK
    echo "{\\"step\\": 1, \\"loss\\": 0.$0}" >> "$JOBRUN_DIR/metrics.jsonl"
    echo out $0; echo err $0 >&2
    until [ -s end-$0 ]; do sleep 0.05; done
    exit $(cat end-$0)
"""
needs_two_cores = needs(len(os.sched_getaffinity(0)) > 1, "two cores")


def start(jobrun, count, *words, **options):
    config = {"command": ["sh", "-c", SCRIPT, "${x}"], "x": 0, "sweep": {"x": list(range(1, count + 1))}}
    return jobrun.start("--dir", jobrun.dir, "-n", 1, jobrun.write("c.json", json.dumps(config)), *words, **options)


def given(jobrun, *numbers, rank=0):
    """Waits until these runs have begun."""
    paths = [jobrun.folder / f"began-{number}-{rank}" for number in numbers]
    wait_until(lambda: all(path.exists() for path in paths), f"runs {numbers}")
    return [dict(zip(["gpus", "threads", "port", "cpus"], path.read_text().strip().split("|"))) for path in paths]


def end(jobrun, *numbers, status=0):
    for number in numbers:
        jobrun.write(f"end-{number}", str(status))


def states(jobrun):
    return [run["state"] for run in json.loads(jobrun("status", "--json", jobrun.dir).out)]


def test_the_allocator(jobrun):
    jobrun.unit_tests(Path(__file__).with_name("allocator.lua"))


def test_a_number_is_obeyed_and_a_failure_harms_no_other_run(jobrun):
    process = start(jobrun, 5, "--parallel", 3, wrapper=["taskset", "-c", str(min(os.sched_getaffinity(0)))])
    assert len({run["port"] for run in given(jobrun, 1, 2, 3)}) == 3
    assert states(jobrun) == ["running"] * 3 + ["not started"] * 2
    end(jobrun, 3, status=7)
    given(jobrun, 4)
    assert states(jobrun) == ["running", "running", "failed", "running", "not started"]
    end(jobrun, 2, status=5)
    end(jobrun, 1, 4, 5)
    result = jobrun.finish(process, 5)
    assert sorted(result.out.splitlines()) == [f"[run {n}] out {n}" for n in range(1, 6)]
    assert "[run 2] err 2\n" in result.err and "jobrun: run 3: rank 0 on " in result.err and "\33" not in result.err
    assert states(jobrun) == ["succeeded", "failed", "failed", "succeeded", "succeeded"]


@needs_two_cores
def test_auto_gives_each_run_its_own_cores(jobrun):
    cpus = [str(cpu) for cpu in sorted(os.sched_getaffinity(0))[:2]]
    process = start(jobrun, 3, "--parallel", "auto", wrapper=["taskset", "-c", ",".join(cpus)])
    first, second = given(jobrun, 1, 2)
    assert {first["cpus"], second["cpus"]} == set(cpus) and first["threads"] == "1"
    assert states(jobrun)[2] == "not started"
    end(jobrun, 2, 3)
    assert given(jobrun, 3)[0]["cpus"] == second["cpus"]
    end(jobrun, 1)
    jobrun.finish(process)


def test_runs_of_several_ranks_get_disjoint_gpus_among_the_jobs_own(gpu):
    process = start(gpu, 3, "--parallel", "auto", "-n", 2, env={"CUDA_VISIBLE_DEVICES": "7,5,GPU-ab,2"})
    for rank in 0, 1:
        assert [run["gpus"] for run in given(gpu, 1, 2, rank=rank)] == ["7,5", "GPU-ab,2"]
    assert states(gpu)[2] == "not started"
    end(gpu, 2, 3)
    assert given(gpu, 3)[0]["gpus"] == "GPU-ab,2"
    end(gpu, 1)
    assert "[run 3, rank 1] err 3\n" in gpu.finish(process).err


def test_lua_ranks_and_hooks_see_only_their_runs_gpus(gpu):
    show = 'print(os.getenv "CUDA_VISIBLE_DEVICES")'
    job = gpu.job(f"assert(ctx.device == 'cuda:0'); {show}", "n = 0", finish=show)
    result = gpu.run(1, job, "--sweep", "n=[1,2]", "--parallel", 2)
    assert sorted(result.out.splitlines()) == ["[run 1] 0", "[run 1] 0", "[run 2] 1", "[run 2] 1"]
    hook = "function(job, process) print(process.env.CUDA_VISIBLE_DEVICES) end"
    gpu.write("p.lua", f"return {{ n = 0, command = {{ 'true' }}, hooks = {{ job = {{ before_command = {hook} }} }} }}")
    assert sorted(gpu("-n", 1, "p.lua", "--sweep", "n=[1,2]", "--parallel", 2).out.split()) == ["0", "1"]


def test_gpus_are_never_shared(gpu):
    config = gpu.write("c.yaml", "{command: [sh, -c, 'echo =$CUDA_VISIBLE_DEVICES'], n: 0, sweep: {n: [1, 2]}}")
    result = gpu("--parallel", 2, config)
    assert result.out == "[run 1, rank 0] =0,1,2,3\n[run 2, rank 0] =0,1,2,3\n"
    assert "only 1 run at a time can have GPUs" in result.err and "give each fewer with -n" in result.err
    assert sorted(gpu("--parallel", 2, "--device", "cpu", config).out.splitlines()) == ["[run 1] =", "[run 2] ="]
    assert "would share GPUs" in gpu("--parallel", 2, "--env", "CUDA_VISIBLE_DEVICES=0", config, status=2).err


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_a_signal_ends_all_runs_and_resume_does_the_rest(jobrun, number):
    process = start(jobrun, 4, "--parallel", 2)
    end(jobrun, 1)
    given(jobrun, 2, 3)
    process.send_signal(number)
    jobrun.finish(process, 130 if number == signal.SIGINT else -9)
    wait_until(lambda: not jobrun.processes())
    assert states(jobrun) == ["succeeded", "stopped", "stopped", "not started"]
    end(jobrun, 2, 3, 4)
    assert sorted(jobrun("resume", jobrun.dir).out.splitlines()) == [f"[run {n}] out {n}" for n in (2, 3, 4)]


def test_a_killed_supervisor_fails_each_run_that_was_going(jobrun):
    process = start(jobrun, 3, "--parallel", 2)
    given(jobrun, 1, 2)
    os.kill(jobrun.pid_of("jobrun:node"), signal.SIGKILL)
    jobrun.finish(process, 137)
    assert states(jobrun) == ["failed", "failed", "not started"]


@pytest.mark.parametrize("_", range(10))
def test_the_stop_signal_ends_the_sweep_unless_only_a_rank_got_it(jobrun, _):
    body = """
        if ctx.opt.n == 1 then os.execute "kill $PPID" else print "ready" end
        repeat ctx:sleep(0.02) until ctx:should_stop()
    """
    process = jobrun.start("--dir", jobrun.dir, "--parallel", 2, jobrun.job(body, "n = 0"), "--sweep", "n=[1,2,3,4]")
    assert {process.stdout.readline() for _ in range(2)} == {"[run 2] ready\n", "[run 3] ready\n"}
    # As on a busy machine, about every other time the ranks end before the supervisor has looked at its queue again.
    for pid in jobrun.processes():
        os.sched_setaffinity(pid, {min(os.sched_getaffinity(0))})
    os.setpriority(os.PRIO_PROCESS, jobrun.pid_of("jobrun:node"), os.nice(0) + 10)
    process.send_signal(signal.SIGUSR1)
    jobrun.finish(process, 128 + signal.SIGUSR1)
    assert states(jobrun) == ["stopped"] * 3 + ["not started"]


def test_the_stop_signal_during_finish_ends_the_sweep(jobrun):
    job = jobrun.job("", "n = 0", finish='print "in"; os.execute "sleep 1000"')
    process = jobrun.start("--dir", jobrun.dir, "--parallel", 2, job, "--sweep", "n=[1,2,3]")
    assert {process.stdout.readline() for _ in range(2)} == {"[run 1] in\n", "[run 2] in\n"}
    process.send_signal(signal.SIGUSR1)
    jobrun.finish(process, 128 + signal.SIGUSR1)
    assert states(jobrun) == ["succeeded", "succeeded", "not started"]


def test_a_run_that_ends_takes_only_its_own_processes_and_memory(jobrun):
    body = """
        if ctx.opt.n == 1 then
          tensor.zeros { 4000000 }:fill(1)
          os.execute "sleep 1001 &"
          repeat ctx:sleep(0.02) until io.open "ready"
        else
          os.execute "setsid sleep 1002 & touch ready"
          repeat ctx:sleep(0.02) until io.open "go"
        end
    """
    process = jobrun.start("--dir", jobrun.dir, "--parallel", 2, jobrun.job(body, "n = 0"), "--sweep", "n=[1,2]")
    wait_until(lambda: (jobrun.folder / "ready").exists() and states(jobrun)[0] == "succeeded")
    sleepers = [pid for pid, name in jobrun.processes().items() if name == "sleep"]
    assert [Path(f"/proc/{pid}/cmdline").read_text() for pid in sleepers] == ["sleep\x001002\x00"]
    descriptors = Path(f"/proc/{jobrun.pid_of('jobrun:rank0')}/fd").iterdir()
    assert sum(path.stat().st_blocks * 512 for path in descriptors if "memfd" in os.readlink(path)) < 8e6
    jobrun.write("go", "")
    jobrun.finish(process)


def test_each_run_keeps_its_heartbeat(jobrun):
    process = start(jobrun, 2, "--parallel", 2, "--heartbeat-timeout", 1)
    given(jobrun, 1, 2)
    paths = list(jobrun.dir.glob("*/status.json"))
    for _ in range(2):
        for path in paths:
            os.utime(path, (0, 0))
        wait_until(lambda: all(path.stat().st_mtime > 0 for path in paths), "both heartbeats")
    end(jobrun, 1, 2)
    jobrun.finish(process)


def screen_of(written):
    """What a terminal shows, given the codes that jobrun uses."""
    lines = [""]
    for up, text in re.findall(r"\r\x1b\[(\d+)A\x1b\[J|\x1b\[[\d;?]*[a-z]|\r|([^\r\x1b]+)", written):
        if up:
            lines[-1 - int(up) :] = [""]
        lines[-1:] = (lines[-1] + text).split("\n")
    return lines


@contextlib.contextmanager
def terminal(rows, columns):
    """Gives the options that start jobrun on it, and a search of what it shows."""
    master, slave = pty.openpty()
    fcntl.ioctl(slave, termios.TIOCSWINSZ, struct.pack("4H", rows, columns, 0, 0))
    written = bytearray()

    def shows(pattern):
        while select.select([master], [], [], 0)[0]:
            written.extend(os.read(master, 65536))
        return re.search(pattern, "\n".join(screen_of(written.decode())))

    yield {"stdout": slave, "stderr": slave, "start_new_session": True}, shows
    os.close(slave)
    os.close(master)


def test_a_terminal_shows_a_live_table_below_the_reports(jobrun):
    with terminal(5, 80) as (options, shows):
        process = start(jobrun, 3, "--parallel", 2, **options)
        head = r"run +x +state +step +loss\n"
        both = r"1 +1 +running [\d:]+ +1 +0.1\n2 +2 +running [\d:]+ +1 +0.2\n"
        wait_until(lambda: shows(rf"\A2 running, 1 not started\n{head}{both}\Z"), "the table")
        end(jobrun, 1, status=3)
        # The row of run 1 doesn't fit.
        wait_until(lambda: shows(rf"rank0.log\n1 failed, 2 running\n{head}2 .*\n3 .* 0.3\n\Z"), "the next table")
        end(jobrun, 2, 3)
        jobrun.finish(process, 3)
        assert shows(r"\Ajobrun: run 1: rank 0 .*:\nerr 1\njobrun: run 1: failed .*\njobrun: the sweep is in .*\nrun ")
        assert not shows("running|out 2")


def test_the_live_table_has_each_metrics_last_value_and_cuts_no_number(jobrun):
    with terminal(24, 66) as (options, shows):
        process = start(jobrun, 1, "--parallel", 2, "--sweep", f"+model=[{'large' * 8}]", **options)
        wait_until(lambda: shows(r"running [\d:]+ +1 +0.1\n"), "the table")
        (path,) = jobrun.dir.glob("*/metrics.jsonl")
        with path.open("a") as file:
            file.write('{"loss": 1.25e-07}\n' + '{"step": 2, "speed": 123456789}\n' * 2000 + '{"step": 3')
        row = r"1 +1 +largelarge\.\.\.largelarge +running [\d:]+ +2 +1.25e-07\n"
        wait_until(lambda: shows(rf"\nrun +x +model +state +step +loss\n{row}\Z"), "the columns that fit")
        with path.open("a") as file:
            file.write("4}\n")
        wait_until(lambda: shows(r" 34 +1.25e-07\n\Z"), "the line that was written in two pieces")
        end(jobrun, 1)
        jobrun.finish(process)


def test_the_live_table_shows_a_stop_and_a_second_ctrl_c_kills_every_run(jobrun):
    deaf = ["sh", "-c", "trap '' INT TERM; touch deaf-${x}; sleep 1000"]
    with terminal(24, 80) as (options, shows):
        words = ["--dir", jobrun.dir, "--grace", 1000, "--parallel", 2, "--sweep", "x=[1,2,3]", *deaf]
        process = jobrun.start("exec", *words, **options)
        wait_until(lambda: len(list(jobrun.folder.glob("deaf-*"))) == 2)
        process.send_signal(signal.SIGINT)
        wait_until(lambda: shows(r"\n1 +1 +stopping .*\n2 +2 +stopping "), "the stop")
        process.send_signal(signal.SIGINT)
        jobrun.finish(process, 130)
    assert states(jobrun) == ["stopped", "stopped", "not started"]


def test_what_cannot_go_side_by_side_is_refused(jobrun):
    words = [jobrun.job("print(ctx.world_size)", "n = 0"), "--sweep", "n=[1,2]"]
    for node in run_nodes(jobrun, (1, 1), "--parallel", 2, *words, status=2):
        assert "only under one jobrun, and this job has 2" in node.err
    assert "can't be swept" in jobrun(*words, "--sweep", "launch.parallel=[1,2]", status=2).err
    few_files = ["sh", "-c", 'ulimit -n 32; exec "$0" "$@"']
    assert "or lower launch.parallel" in jobrun("--parallel", 2, *words, wrapper=few_files, status=2).err
    assert not (jobrun.folder / "runs").exists()
    assert run_nodes(jobrun, (1, 1), "--parallel", "auto", *words)[0].out == "2\n2\n"


def test_under_a_launcher_of_one_task_runs_go_side_by_side(jobrun):
    process = start(jobrun, 2, "--parallel", 2, env={"RANK": "0", "WORLD_SIZE": "1", "TORCHELASTIC_RUN_ID": "1"})
    given(jobrun, 1, 2)
    end(jobrun, 1, 2)
    jobrun.finish(process)
