"""Looking into a Python never harms it; and the time-out for metrics."""

import json
import os
import signal
import time

import pytest
from harness import wait_until
from pythons import ANY, each_python

WAITS = """
    import os, signal, time
    for number in signal.SIGUSR1, signal.SIGUSR2, signal.SIGALRM, signal.SIGTERM:
        signal.signal(number, lambda number, _: print("got", number))
    def wait():
        print("ready")
        while not os.path.exists("enough"):
            time.sleep(0.01)
    wait()
"""


def ranks_of(jobrun):
    return json.loads(jobrun("status", "--json", "--stacks", jobrun.dir).out)["ranks"]


@each_python
def test_stacks_are_shown_without_disturbing_the_script(jobrun, interpreter):
    words = ["--nproc-per-node", 2, "--python", interpreter, "--dir", jobrun.dir, jobrun.write("train.py", WAITS)]
    process = jobrun.start("exec", "-q", *words)
    jobrun.wait_for_logs(2)
    wait_until(lambda: all("in wait" in str(rank.get("stack")) for rank in ranks_of(jobrun)), "the stacks")
    assert ranks_of(jobrun)[0]["stack"][-1].endswith("train.py:8: in <module>")
    jobrun.write("enough", "")
    assert (jobrun.finish(process).err, jobrun.log(0), jobrun.log(1)) == ("", "ready\n", "ready\n")


@pytest.mark.parametrize("flag", ["--inspect=false", "--env=PYTHONPATH=elsewhere"])
def test_what_is_not_known_is_not_shown_as_0(jobrun, flag):
    process = jobrun.start("exec", flag, "--python", ANY, "--dir", jobrun.dir, jobrun.write("train.py", WAITS))
    jobrun.wait_for_logs(1)
    assert jobrun("status", jobrun.dir).out.split()[-2:] == ["unknown", "unknown"]
    wait_until(lambda: ("stack" in ranks_of(jobrun)[0]) == ("inspect" not in flag), "a stack, or none")
    assert "kept_others_waiting" not in ranks_of(jobrun)[0]
    jobrun.write("enough", "")
    jobrun.finish(process)


@each_python
@pytest.mark.parametrize("own", [None, "print('own')", "import missing_module"])
def test_a_script_and_its_children_start_as_they_would_without(jobrun, interpreter, own):
    if own:
        jobrun.write("site/sitecustomize.py", own)
    script = """
        import multiprocessing, subprocess, sys
        def show():
            own = sys.modules.get("sitecustomize")
            print(own and own.__file__, [name for name in sys.path if "/proc/" not in name or "startup" in name])
        if __name__ == "__main__":
            show()
            subprocess.run([sys.executable, "-c", "import train; train.show()"])
            for method in "fork", "spawn":
                child = multiprocessing.get_context(method).Process(target=show)
                child.start(), child.join()
    """
    words = ["-q", "--python", interpreter, "--env", "PYTHONPATH=site", jobrun.write("train.py", script)]
    looked, left_alone = (jobrun("exec", f"--inspect={value}", *words) for value in ("true", "false"))
    # multiprocessing's helper is a Python too, and prints in its own time.
    assert sorted(looked.out.splitlines()) == sorted(left_alone.out.splitlines())
    assert sorted(looked.err.splitlines()) == sorted(left_alone.err.splitlines())
    assert looked.out.count("site/sitecustomize.py") == (4 if own == "print('own')" else 0)


def test_a_stall_report_reaches_down_to_the_users_frame(jobrun):
    jobrun.write("site-packages/deep.py", "import time\ndef go(n):\n  go(n - 1) if n else time.sleep(1000)")
    script = jobrun.write("train.py", "import deep\nopen('started', 'w')\ndeep.go(20)")
    wrapper = f"(until [ -e started ]; do echo; sleep 0.1; done) & {ANY} {script}"
    words = ["--stall-timeout", 3, "--env", "PYTHONPATH=site-packages", "--no-python", "sh", "-c", wrapper]
    err = jobrun("exec", *words, status=124).err
    assert f"\n\tdeep.py:3: in go\n\tdeep.py:3: in go\n\t{jobrun.folder}/train.py:3: in <module>\n" in err


LOGS_AND_STOPS = """
    import itertools, os, threading, time, jobrun
    def chatter():
        while True:
            print("ready"), time.sleep(0.05)
    threading.Thread(target=chatter, daemon=True).start()
    for step in itertools.count():
        while os.path.exists("enough"):
            time.sleep(1000)
        jobrun.log_metrics(step, {"loss": 1}), time.sleep(0.05)
"""


def test_a_job_that_prints_but_logs_no_metrics_is_ended_and_a_suspended_one_is_not(jobrun):
    words = ["--progress-timeout", 4, "--python", ANY, "--dir", jobrun.dir, jobrun.write("train.py", LOGS_AND_STOPS)]
    with open(os.devnull, "w") as nowhere:
        process = jobrun.start("exec", *words, stdout=nowhere)
    jobrun.wait_for_logs(1)
    process.send_signal(signal.SIGTSTP)
    time.sleep(5)
    process.send_signal(signal.SIGCONT)
    time.sleep(1)
    assert jobrun.status()["state"] == "running"
    jobrun.write("enough", "")
    err = jobrun.finish(process, 124).err
    assert "no metrics were logged for 4 s; if that is no fault, raise launch.progress_timeout" in err
    assert "train.py:8: in <module>" in err and jobrun.status()["cause"]["kind"] == "timeout"


def test_a_lua_job_has_the_time_out_for_metrics_too(jobrun):
    err = jobrun.run(2, "--progress-timeout", 0.5, jobrun.job("ctx:sleep(1000)"), status=124).err
    assert "launch.progress_timeout" in err and "job.lua:2" in err
