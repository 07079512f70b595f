"""`configure` and `finish`, which run beside no rank, are under the time-out too."""

import signal
import time

import pytest
from cluster import start_nodes

HANGS = ['os.execute "sleep 1000"', "while true do end", "while true do pcall(function() while true do end end) end"]


@pytest.mark.parametrize("hang", HANGS)
def test_a_configure_that_hangs_is_shown_and_ended(jobrun, hang):
    err = jobrun.run(1, jobrun.job("", configure=hang), "--stall-timeout", 0.3, status=124).err
    assert "configure wrote nothing for 0.3 s" in err
    assert "job.lua:4" in err
    assert "jobrun/" not in err
    assert not jobrun.dir.exists()


@pytest.mark.parametrize("write", ['os.execute("echo " .. i)', 'io.write(i, "\\n")'])
def test_a_configure_that_keeps_writing_may_take_longer(jobrun, write):
    job = jobrun.job("", configure=f'for i = 1, 30 do {write}; os.execute "sleep 0.1" end')
    assert jobrun.run(1, job, "--stall-timeout", 2).out.endswith("30\n")


@pytest.mark.parametrize("run, status, state", [("", 0, "succeeded"), ("os.exit(3)", 3, "failed")])
def test_a_finish_that_hangs_is_ended_and_the_ranks_result_stands(jobrun, run, status, state):
    err = jobrun.run(1, jobrun.job(run, finish=HANGS[0]), "--stall-timeout", 1, status=status).err
    assert "the finish hook was cut short" in err
    assert "job.lua:4" in err
    assert jobrun.status().items() >= {"state": state, "exit_code": status}.items()


def test_a_stop_during_finish_leaves_a_run_that_has_succeeded_so(jobrun):
    process = jobrun.start("--dir", jobrun.dir, jobrun.job("", finish=f'print "in"; {HANGS[0]}'))
    process.stdout.readline()
    process.terminate()
    assert "the finish hook was cut short: asked to stop by SIGTERM" in jobrun.finish(process).err
    assert jobrun.status()["state"] == "succeeded"
    assert "cause" not in jobrun.status()


@pytest.mark.parametrize("node, number", [(0, signal.SIGUSR1), (0, signal.SIGTERM), (1, signal.SIGTERM)])
def test_a_stop_during_finish_ends_a_sweep(jobrun, node, number):
    job = jobrun.job("", "n = 0", finish='print "in"; repeat os.execute "sleep 0.01" until io.open "go"')
    nodes = start_nodes(jobrun, (1, 1), job, "--dir", "sweep", "--sweep", "n=[1,2]")
    nodes[0].stdout.readline()
    nodes[node].send_signal(number)
    if node == 1:
        # Nothing shows when the leader has heard of it.
        time.sleep(2)
        jobrun.write("go", "")
    assert jobrun.finish(nodes[0], 128 + number).err.endswith("1    1  succeeded\n2    2  not started\n")
    jobrun.finish(nodes[1], 128 + number)
