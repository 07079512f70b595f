"""A failure in Python is its rank's."""

import json
import os
import re
import signal

import pytest
from cluster import run_nodes
from harness import needs_torch, wait_until
from pythons import each_python, python_job, start_ready

ONE_FAILS = """
    def fail(): {}
    def main():
        jobrun.should_stop()
        if jobrun.rank == 1: fail()
        time.sleep(1000)
"""


@each_python
def test_the_traceback_is_the_report_and_has_only_the_users_frames(jobrun, interpreter):
    module = """
        def inner(depth):
            if depth == 0: raise ValueError("bad batch")
            outer(depth - 1)
        def outer(depth): inner(depth)
        def main():
            if jobrun.rank == 1: outer(200)
            jobrun.should_stop()
    """
    job = python_job(jobrun, module, on_error="print('on_error', m.__name__, err:match '[^\\n]*')")
    result = jobrun.run(2, "--python", interpreter, job, status=1)
    cause = jobrun.status()["cause"]
    lines = cause["message"].splitlines()
    assert (cause["rank"], cause["kind"]) == (1, "error")
    assert lines[:2] == ["job.lua:2: ValueError: bad batch", "Traceback (most recent call last):"]
    assert lines[-3].endswith('m.py", line 3, in inner') and lines[-1] == "ValueError: bad batch"
    assert result.err.count("Traceback") == 1 and "rank 0 was ended" in result.err
    assert "line 7, in main" in jobrun.log(1) and "on_error\tm\tjob.lua:2: ValueError: bad batch\n" in jobrun.log(1)
    assert "/jobrun/" not in jobrun.log(1).replace(str(jobrun.folder), "") and jobrun.log(0) == ""


def test_the_jobs_own_frames_are_shown_before_those_of_a_library(jobrun):
    library = "def a(n): b(n)\ndef b(n): a(n - 1) if n else {}['key']"
    jobrun.write("site-packages/library.py", library)
    job = python_job(jobrun, "import library\ndef main(): library.a(10)")
    jobrun.run(1, "--env", "PYTHONPATH=site-packages", job, status=1)
    message = jobrun.status()["cause"]["message"]
    assert re.findall(r'(\w+)\.py", line \d, in (\w+)', message) == [("m", "main"), ("library", "a"), ("library", "b")]
    assert message.endswith("\nKeyError: 'key'")


def test_a_syntax_error_names_its_line(jobrun):
    result = jobrun.run(1, python_job(jobrun, "def main(:"), status=1)
    assert "job.lua:2: SyntaxError" in result.err and 'm.py", line 2' in result.err and "importlib" not in result.err


@pytest.mark.parametrize(
    "failure, status, kind, message",
    [
        ("sys.exit(3)", 3, "exit", "m.py:2: Python exited with status 3"),
        ("sys.exit(124)", 124, "exit", "Python exited with status 124"),
        ("sys.exit('no data')", 1, "exit", "Python exited with status 1: no data"),
        ("os._exit(4)", 4, "exit", "Python exited with status 4"),
        ("os.fork() or time.sleep(1000); os._exit(4)", 4, "exit", "Python exited with status 4"),
        ("import ctypes; ctypes.string_at(0)", 139, "signal", "m.py:2: in fail\n"),
        ("os.kill(os.getpid(), 9)", 137, "signal", "SIGKILL, which jobrun did not send; its peak memory was"),
    ],
)
def test_an_exit_or_a_crash_fails_the_rank_even_under_pcall(jobrun, failure, status, kind, message):
    job = python_job(jobrun, ONE_FAILS.format(failure), "pcall(m.main)")
    jobrun.run(2, job, status=status)
    cause = jobrun.status()["cause"]
    assert (cause["rank"], cause["kind"]) == (1, kind) and message in cause["message"]


@pytest.mark.parametrize("run", ["m.main()", "pcall(m.main); ctx:sleep(1000)"])
def test_after_sys_exit_the_closing_hooks_still_have_python(jobrun, run):
    hooks = {"on_error": "m.say 'on_error'", "teardown": "m.say 'teardown'"}
    result = jobrun.run(1, python_job(jobrun, "say = print\ndef main(): sys.exit(3)", run, **hooks), status=3)
    assert result.out == "on_error\nteardown\n" and result.err.count("status 3") == 1


def test_sys_exit_0_ends_the_hook_well(jobrun):
    job = python_job(jobrun, "def main(): sys.exit()", "m.main(); print 'on'", teardown="print(ctx.comm:allreduce(1))")
    assert jobrun.run(2, job).out == "2\n"


def test_a_call_to_a_python_that_has_died_says_so(jobrun):
    job = python_job(jobrun, "def main(): os._exit(5)", teardown="")
    assert "in teardown: job.lua:4: this rank's Python is no longer running" in jobrun.run(1, job, status=5).err


@pytest.mark.parametrize("ending, status", [("", 0), ("error 'bad'", 1), ("os.exit(6)", 6)])
def test_exit_handlers_run_and_buffers_are_written(jobrun, ending, status):
    module = """
        file = open("buffered", "w"); file.write("kept")
        atexit.register(print, "at exit")
    """
    assert jobrun.run(1, python_job(jobrun, module, ending), status=status).out == "at exit\n"
    assert (jobrun.folder / "buffered").read_text() == "kept"


def test_a_crash_at_exit_is_a_failure(jobrun):
    assert "SIGABRT" in jobrun.run(1, python_job(jobrun, "atexit.register(os.abort)", ""), status=134).err


def test_a_shutdown_that_deadlocks_under_a_process_group_is_cut_short(jobrun):
    module = """
        import types
        sys.modules["torch.distributed"] = types.SimpleNamespace(
            is_available=lambda: True, is_initialized=lambda: True, get_backend=lambda: "gloo")
        class Stuck:
            def __del__(self, sleep=time.sleep): sleep(1000)
        stuck = Stuck()
        file = open("buffered", "w"); file.write("kept")
    """
    jobrun.run(1, python_job(jobrun, module, ""))
    assert (jobrun.folder / "buffered").read_text() == "kept"


def test_a_python_that_is_stuck_in_c_is_killed_after_a_failure_and_teardown_runs(jobrun):
    module = """
        def main():
            signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
            jobrun.should_stop()
            if jobrun.rank == 1: raise ValueError
            time.sleep(1000)
    """
    python_job(jobrun, module)
    job = jobrun.job("ctx:python().import('m').main()", teardown="print 'closed'")
    assert jobrun.run(2, "--grace", 1000, job, status=1).out == "closed\n"
    assert jobrun.status()["cause"]["rank"] == 1


def test_a_rank_that_lost_its_peer_waits_for_that_peers_report(jobrun):
    module = """
        def main():
            if jobrun.rank == 0:
                open("lost", "w").close()
                raise RuntimeError("Connection closed by peer")
            while not os.path.exists("lost"): time.sleep(0.01)
            time.sleep(0.2)
            raise ValueError("the cause")
    """
    node, _ = run_nodes(jobrun, [1, 1], python_job(jobrun, module), status=1)
    assert "rank 1 on" in node.err and "the cause" in node.err and "Connection closed" not in node.err


@needs_torch
def test_a_crash_is_blamed_and_not_the_peer_that_gloo_tells_of_it(torch):
    module = """
        import torch
        def main():
            if jobrun.rank == 1: os.abort()
            torch.distributed.all_reduce(torch.ones(1))
    """
    result = torch.run(2, python_job(torch, module, "python.init_torch(); m.main()"), status=134)
    assert torch.status()["cause"]["rank"] == 1 and "m.py:4: in main" in result.err


def test_a_rank_that_left_early_is_the_cause_of_its_peers_error(jobrun):
    job = python_job(jobrun, "def main(): jobrun.rank == 1 or jobrun.should_stop()")
    assert "it exited with status 0, too early" in jobrun.run(2, job, status=1).err
    assert jobrun.status()["cause"]["rank"] == 1


def test_a_killed_lua_rank_leaves_no_python(jobrun):
    module = "def main(): print('ready', os.getppid()); time.sleep(1000)"
    process = start_ready(jobrun, python_job(jobrun, module))
    os.kill(jobrun.pid_of("jobrun:rank1"), signal.SIGKILL)
    jobrun.finish(process, 137)


WAITS = """
    def load_batch():
        print("ready")
        while not os.path.exists("enough"): time.sleep(0.01)
    def main():
        jobrun.log_metrics(7, {})
        jobrun.should_stop()
        load_batch()
"""


def test_status_shows_pythons_step_and_stack_without_disturbing_it(jobrun):
    process = start_ready(jobrun, python_job(jobrun, WAITS))

    def rank_1():
        return json.loads(jobrun("status", "--json", "--stacks", jobrun.dir).out)["ranks"][1]

    wait_until(lambda: "in load_batch" in str(rank_1().get("stack")), "Python's stack")
    assert rank_1()["step"] == 7
    jobrun.write("enough", "")
    jobrun.finish(process)


def test_a_stall_report_has_pythons_stack(jobrun):
    # Rank 0 writes until Python has started, so that a slow start is no stall.
    ticks = "os.execute 'until [ -e started ]; do echo; sleep 0.1; done &'"
    module = "def main():\n open('started', 'w').close(); time.sleep(1000)"
    python_job(jobrun, module)
    job = jobrun.job(f"{ticks}\nctx:python().import('m').main()")
    report = jobrun.run(1, "--stall-timeout", 2, job, status=124).err
    assert "m.py:3: in main\n\tjob.lua:3" in report and "_bridge" not in report
