"""Which of a program's processes get a signal, and who is waited for."""

import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
from harness import needs_slurm, needs_torch, wait_until
from hook_jobs import shell_job

# It counts in C, where Python would merge two signals. Its worker dies of any, as a DataLoader's does.
TRAINER = """
    import os, select, signal, sys, time
    if (worker := os.fork()) == 0:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
        time.sleep(1000)
    counted, counter = os.pipe2(os.O_NONBLOCK)
    signal.set_wakeup_fd(counter)
    for number in signal.SIGTERM, signal.SIGINT, signal.SIGUSR1: signal.signal(number, lambda *_: None)
    print("ready", flush=True)
    select.select([counted], [], [])
    time.sleep(float(os.environ.get("SECONDS_TO_SAVE", 0.5)))
    assert os.waitpid(worker, os.WNOHANG) == (0, 0) and not os.path.exists("cleaned")
    os.kill(worker, signal.SIGKILL)
    print("saved after", *(signal.Signals(number).name for number in os.read(counted, 9)), flush=True)
"""
TRAIN = f"{sys.executable} train.py"
FORWARD = "trap 'echo trapped; {}' TERM; trap 'echo trapped; {}' USR1"
WRAPPERS = {
    "exec": f"exec {TRAIN}",
    "plain": f"{TRAIN}; echo next",
    "nested": f"sh -c '{TRAIN}; true'; echo next",
    "background": f"{TRAIN} & wait",
    "pipeline": f"{TRAIN} 2>&1 | cat | tee copy",
    "python": f"{sys.executable} -c 'import subprocess, sys; subprocess.run(sys.argv[1:])' {TRAIN}",
    "trap on exit": f"trap 'touch cleaned' EXIT; {TRAIN}; echo next",
    "trap that forwards": FORWARD.format("kill $!", "kill -USR1 $!") + f"; {TRAIN} & wait; wait",
    "trap that runs kill": FORWARD.format("env kill $!", "env kill -USR1 $!") + f"; {TRAIN} & wait; wait",
    "trap that keeps it": FORWARD.format("true", "true") + f"; {TRAIN} & wait; wait",
    "trap that comes late": FORWARD.format("true", "true") + f"; {TRAIN}; true",
    "both traps": "trap 'touch cleaned' EXIT; "
    + FORWARD.format("kill $!", "kill -USR1 $!")
    + f"; {TRAIN} & wait; wait",
}


def wrapped(jobrun, script, shell="bash"):
    jobrun.write("train.py", TRAINER)
    return shell, jobrun.write("wrapper.sh", script)


def start(jobrun, *words, ranks=1, grace=1000):
    process = jobrun.start("exec", "-n", ranks, "--dir", jobrun.dir, "--grace", grace, *words)
    jobrun.wait_for_logs(ranks)
    return process


def is_idle(pid):
    status = Path(f"/proc/{pid}/status").read_text()
    return "State:\tS" in status and f"ShdPnd:\t{0:016}" in status


def test_a_stage_that_follows_one_that_polled_gets_the_signal(jobrun):
    second = jobrun.write("second.py", "import time; print('ready', flush=True); time.sleep(1000)")
    process = start(
        jobrun, "sh", "-c", f"{sys.executable} -c 'import jobrun; jobrun.should_stop()'; {sys.executable} {second}"
    )
    process.terminate()
    jobrun.finish(process, 143)


def start_preparing(jobrun):
    prepare = 'os.execute "touch preparing; until [ -e go ]; do sleep 0.02; done"'
    process = jobrun.start("--dir", jobrun.dir, shell_job(jobrun, "sleep 0.3; echo ran", prepare=prepare))
    wait_until((jobrun.folder / "preparing").exists)
    return process


def test_a_users_signal_during_prepare_is_not_kept_for_the_ranks(jobrun):
    process = start_preparing(jobrun)
    process.send_signal(signal.SIGUSR2)
    for pid in process.pid, jobrun.status()["pid"]:
        wait_until(lambda pid=pid: is_idle(pid), "the signal to be taken")
    jobrun.write("go", "")
    assert jobrun.finish(process).out == "ran\n"


@pytest.mark.parametrize("is_program", [False, True])
def test_the_stop_signal_between_two_attempts_stops_the_job(jobrun, is_program):
    options = ["--dir", jobrun.dir, "--max-restarts", 9]
    process = jobrun.start(*(["exec", *options, "false"] if is_program else [*options, jobrun.job("error()")]))
    # A pause of some seconds follows it.
    while "restart 6 of 9" not in process.stderr.readline():
        assert process.poll() is None
    process.send_signal(signal.SIGUSR1)
    jobrun.finish(process, 128 + signal.SIGUSR1)
    assert jobrun.status()["state"] == "stopped"


def test_the_stop_signal_during_prepare_stops_the_job(jobrun):
    process = start_preparing(jobrun)
    process.send_signal(signal.SIGUSR1)
    assert jobrun.finish(process, 128 + signal.SIGUSR1).out == ""
    assert jobrun.status()["state"] == "stopped"


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGUSR1], ids=["TERM", "USR1"])
@pytest.mark.parametrize("wrapper", WRAPPERS)
def test_the_trainer_gets_a_signal_once_and_saves(jobrun, wrapper, number):
    script = WRAPPERS[wrapper]
    process = start(jobrun, *wrapped(jobrun, script))
    process.send_signal(number)
    jobrun.finish(process, 143 if number == signal.SIGTERM else 0)
    lines = jobrun.log(0).splitlines()
    assert f"saved after {number.name}" in lines
    assert lines.count("trapped") == ("trapped" in script)
    assert ("next" in lines) == ("next" in script and number == signal.SIGUSR1)
    assert (jobrun.folder / "cleaned").exists() == ("cleaned" in script)


@pytest.mark.parametrize("shell", ["sh", "bash"])
def test_ctrl_c_reaches_a_wrapped_trainer(jobrun, shell):
    process = start(jobrun, *wrapped(jobrun, f"{TRAIN}; true", shell))
    process.send_signal(signal.SIGINT)
    jobrun.finish(process, 130)
    assert jobrun.log(0) == "ready\nsaved after SIGINT\n"


LEAVES_EARLY = f"trap 'kill $!' TERM; {TRAIN} & wait"


def test_a_trainer_is_waited_for_when_its_wrapper_leaves_first(jobrun):
    process = start(jobrun, *wrapped(jobrun, LEAVES_EARLY))
    process.terminate()
    jobrun.finish(process, 143)
    assert jobrun.log(0) == "ready\nsaved after SIGTERM\n"


@pytest.mark.parametrize("script", [WRAPPERS["plain"], LEAVES_EARLY], ids=["plain", "leaves early"])
def test_a_wrapped_trainer_gets_no_more_than_the_grace(jobrun, script):
    jobrun.env["SECONDS_TO_SAVE"] = "1000"
    process = start(jobrun, *wrapped(jobrun, script), grace=0.5)
    process.terminate()
    assert "raise launch.grace" in jobrun.finish(process, 143).err


def test_a_wrapped_trainer_saves_when_another_rank_fails(jobrun):
    script = f'[ "$RANK" = 1 ] && until grep -qs ready run/rank0.log; do sleep 0.05; done && exit 3; {TRAIN}; echo next'
    jobrun("exec", "-n", 2, "--dir", jobrun.dir, "--grace", 1000, *wrapped(jobrun, script), status=3)
    assert jobrun.log(0) == "ready\nsaved after SIGTERM\n"


def test_a_program_that_polls_outlives_a_wrapper_that_is_killed_during_a_stop(jobrun):
    script = """
        import jobrun, os, signal, time
        jobrun.should_stop(); print("ready", flush=True)
        while not jobrun.should_stop(): time.sleep(0.02)
        os.kill(os.getppid(), signal.SIGTERM)
        time.sleep(0.5); print("saved")
    """
    process = start(jobrun, "sh", "-c", f"{sys.executable} {jobrun.write('train.py', script)}; true")
    process.terminate()
    jobrun.finish(process, 143)
    assert jobrun.log(0) == "ready\nsaved\n"


def test_a_users_signal_that_nobody_handles_ends_the_rank(jobrun):
    process = start(jobrun, "sh", "-c", "echo ready; sleep 1000; true")
    process.send_signal(signal.SIGUSR2)
    jobrun.finish(process, 128 + signal.SIGUSR2)


@needs_torch
def test_a_dataloader_works_while_its_trainer_saves(torch):
    script = """
        import signal, time, torch
        asked = []
        signal.signal(signal.SIGTERM, lambda *_: asked.append(True))
        batches = iter(torch.utils.data.DataLoader(range(100), num_workers=1, multiprocessing_context="fork"))
        next(batches); print("ready")
        while not asked: time.sleep(0.02)
        print("saved", len(list(batches)))
    """
    process = torch.start("exec", "--dir", torch.dir, torch.write("train.py", script))
    assert process.stdout.readline() == "ready\n"
    process.terminate()
    torch.finish(process, 143)
    assert "saved 99" in torch.log(0)


COUNTER = """
    import os, signal
    numbers = {signal.SIGUSR1, signal.SIGUSR2}
    signal.pthread_sigmask(signal.SIG_BLOCK, numbers)
    print("ready")
    while signal.sigwait(numbers) == signal.SIGUSR1: print("USR1")
"""


@needs_slurm
@pytest.mark.xdist_group("slurm")
def test_slurms_signal_to_every_process_is_not_forwarded(jobrun, slurm):
    script = jobrun.write("count.py", COUNTER)
    process = jobrun.start("exec", "--dir", jobrun.dir, script, wrapper=slurm.wrapper(jobrun, "srun", "-n1"))
    jobrun.wait_for_logs(1)
    slurm.ask("scancel", "--signal=USR1", slurm.ask("squeue", "--noheader", "--format=%i").strip())
    jobrun.wait_for_logs(1, "USR1")
    time.sleep(1)
    os.kill(jobrun.pid_of("jobrun"), signal.SIGUSR2)
    jobrun.finish(process)
    assert jobrun.log(0) == "ready\nUSR1\n"


def test_a_signal_to_both_of_jobruns_processes_is_forwarded(jobrun):
    process = start(jobrun, jobrun.write("count.py", COUNTER))
    subprocess.run(["sh", "-c", f"kill -USR1 {process.pid} {jobrun.status()['pid']}"], check=True)
    jobrun.wait_for_logs(1, "USR1")
    process.send_signal(signal.SIGUSR2)
    jobrun.finish(process)
    assert jobrun.log(0) == "ready\nUSR1\n"


def test_a_rank_that_dies_of_the_stops_signal_leaves_the_others_their_grace(jobrun):
    script = """
        import jobrun, os, signal, time
        jobrun.should_stop(); print("ready")
        while not jobrun.should_stop(): time.sleep(0.02)
        if jobrun.rank == 1:
            signal.signal(signal.SIGTERM, signal.SIG_DFL); signal.raise_signal(signal.SIGTERM)
        time.sleep(1); print("saved")
    """
    process = start(jobrun, jobrun.write("train.py", script), ranks=2)
    process.terminate()
    jobrun.finish(process, 143)
    assert jobrun.log(0) == "ready\nsaved\n"
