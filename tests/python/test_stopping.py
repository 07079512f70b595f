"""A stop lets Python save."""

import contextlib
import os
import signal
from pathlib import Path

import pytest
from harness import needs_torch, wait_until
from pythons import each_python, python_job, start_ready

POLLS = """
    def main():
        jobrun.should_stop()
        print("ready")
        step = 0
        while not jobrun.should_stop():
            step += 1; time.sleep(0.002)
        jobrun.save_result([step])
"""
# Longer than a Lua rank has to hear an interrupt.
SLOW_SAVE = "time.sleep(2.5); print('saved')"


def signal_everything(jobrun, number):
    for pid in sorted(jobrun.processes(), reverse=True):
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, number)


def assert_stopped(jobrun, process, number, log):
    jobrun.finish(process, 128 + number)
    assert jobrun.status()["state"] == "stopped"
    assert [jobrun.log(0), jobrun.log(1)] == [log, log]


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGUSR1])
@pytest.mark.parametrize("target", ["jobrun", "python", "all"])
def test_a_python_that_polls_stops_at_the_same_call_on_all_ranks(jobrun, target, number):
    process = start_ready(jobrun, python_job(jobrun, POLLS))
    if target == "jobrun":
        process.send_signal(number)
    elif target == "python":
        os.kill(max(pid for pid, name in jobrun.processes().items() if name.startswith("python")), number)
    else:
        signal_everything(jobrun, number)
    assert_stopped(jobrun, process, number, "ready\n")
    assert (jobrun.dir / "result_rank_0.json").read_text() == (jobrun.dir / "result_rank_1.json").read_text()


@each_python
def test_finally_has_time_to_save_and_teardown_has_the_same_python(jobrun, interpreter):
    module = f"""
        def main():
            global step
            try:
                step = 5; print("ready"); time.sleep(1000)
            except jobrun.Interrupted:
                {SLOW_SAVE}
                raise
        def save(): jobrun.save_result([step])
    """
    job = python_job(jobrun, module, "m.main(); print 'went on'", teardown="m.save()")
    process = start_ready(jobrun, job, "--python", interpreter)
    process.send_signal(signal.SIGINT)
    assert_stopped(jobrun, process, signal.SIGINT, "ready\nsaved\n")
    assert (jobrun.dir / "result.json").read_text() == "[\n5,\n5\n]\n"


def test_an_interrupt_that_a_destructor_swallows_comes_again(jobrun):
    module = """
        class Slow:
            def __del__(self): print("ready"); time.sleep(1000)
        def main():
            try: Slow(); time.sleep(1000)
            finally: print("saved")
    """
    process = start_ready(jobrun, python_job(jobrun, module))
    process.send_signal(signal.SIGTERM)
    assert_stopped(jobrun, process, signal.SIGTERM, "ready\nsaved\n")


@pytest.mark.parametrize("run", ["m.main()", "print 'ready'; ctx:sleep(1000)"], ids=["in a call", "between calls"])
def test_pythons_own_handler_of_sigterm_is_run(jobrun, run):
    module = """
        def save(*_): print("saved"); sys.exit(0)
        signal.signal(signal.SIGTERM, save)
        def main(): print("ready"); time.sleep(1000)
    """
    process = start_ready(jobrun, python_job(jobrun, module, run))
    process.send_signal(signal.SIGINT)
    assert_stopped(jobrun, process, signal.SIGINT, "ready\nsaved\n")


def test_a_handler_that_exits_with_the_signals_status_is_no_failure(jobrun):
    module = """
        signal.signal(signal.SIGTERM, lambda *_: sys.exit(143))
        def main(): print("ready"); time.sleep(1000)
    """
    process = start_ready(jobrun, python_job(jobrun, module))
    # A scheduler's signal has reached the ranks and their Pythons, while the supervisor is slow to act.
    supervisor = int(Path(f"/proc/{jobrun.pid_of('jobrun:rank0')}/stat").read_text().split()[3])
    os.kill(supervisor, signal.SIGSTOP)
    for start in "jobrun:rank", "python":
        for pid, name in jobrun.processes().items():
            if name.startswith(start):
                os.kill(pid, signal.SIGTERM)
    wait_until(lambda: not any(name.startswith("python") for name in jobrun.processes().values()), "Python's exit")
    os.kill(supervisor, signal.SIGCONT)
    jobrun.finish(process, 143)
    assert jobrun.status()["state"] == "stopped"


def test_what_a_handler_raises_between_calls_is_raised_by_the_next(jobrun):
    module = """
        def complain(*_):
            open("raised", "w").close()
            jobrun.should_stop()
        signal.signal(signal.SIGALRM, complain)
    """
    run = """
        local pid = python.import("os").getpid
        os.execute("kill -ALRM " .. pid())
        while not io.open "raised" do ctx:sleep(0.01) end
        print(select(2, pcall(pid)):match "[^\\n]*", pid() > 0)
    """
    assert jobrun.run(1, python_job(jobrun, module, run)).out.endswith("waits for jobrun; set a flag\ttrue\n")


def test_a_loop_of_calls_is_interrupted_wherever_it_is_and_python_still_answers(jobrun):
    run = "print 'ready'; while true do m.step { 1, 2 } end"
    job = python_job(jobrun, "def step(items): return items", run, teardown="print(m.step 'saved')")
    process = start_ready(jobrun, job)
    process.send_signal(signal.SIGTERM)
    assert_stopped(jobrun, process, signal.SIGTERM, "ready\nsaved\n")


def test_the_interrupt_spares_pythons_children_and_ends_those_of_lua(jobrun):
    module = """
        import subprocess
        child = subprocess.Popen(["cat"], stdin=subprocess.PIPE)
        def save(): child.communicate(b"saved\\n")
    """
    job = python_job(jobrun, module, "os.execute 'echo ready; exec sleep 1000'; ctx:sleep(1000)", teardown="m.save()")
    process = start_ready(jobrun, job)
    process.send_signal(signal.SIGTERM)
    assert_stopped(jobrun, process, signal.SIGTERM, "ready\nsaved\n")


def test_a_peers_failure_lets_python_save_too(jobrun):
    module = f"""
        def main():
            if jobrun.rank == 1:
                while not os.path.exists("ready"): time.sleep(0.01)
                raise ValueError
            try:
                open("ready", "w").close(); time.sleep(1000)
            finally:
                {SLOW_SAVE}
    """
    assert jobrun.run(2, python_job(jobrun, module), status=1).out == "saved\n"


def test_a_python_that_ignores_the_interrupt_is_killed_after_the_grace(jobrun):
    module = "def main(): signal.signal(signal.SIGTERM, lambda *_: None); print('ready'); time.sleep(1000)"
    process = start_ready(jobrun, python_job(jobrun, module), "--grace", 0.5)
    process.send_signal(signal.SIGTERM)
    assert "launch.grace" in jobrun.finish(process, 143).err


def test_a_crash_while_saving_is_told(jobrun):
    module = "def main(): signal.signal(signal.SIGTERM, lambda *_: os.abort()); print('ready'); time.sleep(1000)"
    process = start_ready(jobrun, python_job(jobrun, module), ranks=1)
    process.send_signal(signal.SIGTERM)
    assert "after the interrupt, Python was killed by SIGABRT" in jobrun.finish(process, 143).err


def test_a_stop_while_python_starts_does_not_wait_for_it(jobrun):
    (jobrun.folder / jobrun.write("slow", "#!/bin/sh\necho ready; sleep 1000\n")).chmod(0o755)
    process = start_ready(jobrun, jobrun.job("ctx:python()"), "--python", "./slow", "--grace", 1000)
    process.send_signal(signal.SIGTERM)
    assert_stopped(jobrun, process, signal.SIGTERM, "ready\n")


def test_a_stop_does_not_wait_for_a_python_that_is_stuck_joining_its_peers(jobrun):
    stuck = """
        import signal, time
        signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
        print("ready"); time.sleep(1000)
    """
    jobrun.write("torch.py", stuck)
    process = start_ready(jobrun, python_job(jobrun, "", "python.init_torch()"), "--grace", 1000)
    process.send_signal(signal.SIGTERM)
    assert_stopped(jobrun, process, signal.SIGTERM, "ready\n")


@needs_torch
def test_a_data_loaders_workers_outlive_the_interrupt(torch):
    module = """
        import torch
        def main():
            batches = iter(torch.utils.data.DataLoader(range(100), 1, num_workers=1))
            try:
                next(batches); print("ready"); time.sleep(1000)
            finally:
                print("saved", len(list(batches)))
    """
    process = start_ready(torch, python_job(torch, module), ranks=1)
    process.send_signal(signal.SIGTERM)
    assert torch.finish(process, 143).out == "ready\nsaved 99\n"
