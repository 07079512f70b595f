"""Signals that stop a job, and the grace that its ranks get."""

import os
import signal

import pytest
from jobs import CHILDREN, IDLE, start_idle


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGUSR1])
def test_a_stop_signal_ends_the_job_after_teardown(jobrun, number):
    process = start_idle(jobrun, teardown='print "down"', finish="print(status.state)")
    process.send_signal(number)
    assert "traceback" not in jobrun.finish(process, 128 + number).err
    assert process.out.endswith("stopped\n")
    assert jobrun.status().items() >= {"state": "stopped", "exit_code": 128 + number}.items()
    assert "down" in jobrun.log(1)


def test_the_stop_signal_can_be_chosen(jobrun):
    loop = 'ctx:should_stop(); print "ready"; repeat ctx:sleep(0.01) until ctx:should_stop(); print "saved"'
    process = start_idle(jobrun, loop, "launch.stop_signal=USR2")
    process.send_signal(signal.SIGUSR2)
    assert jobrun.finish(process, 128 + signal.SIGUSR2).out == "ready\nsaved\n"
    assert jobrun.status()["state"] == "stopped"


def test_a_job_under_nohup_outlives_a_hangup(jobrun):
    job = jobrun.job('print "ready"; repeat ctx:sleep(0.01) until io.open "go"; ctx:sleep(0.2); print "went on"')
    process = jobrun.start("-n", 2, "--dir", jobrun.dir, job, wrapper=["nohup"], start_new_session=True)
    jobrun.wait_for_logs(2)
    os.killpg(process.pid, signal.SIGHUP)
    jobrun.write("go", "")
    assert jobrun.finish(process).out == "ready\nwent on\n"


def test_a_config_that_never_returns_can_be_interrupted(jobrun):
    process = jobrun.start(jobrun.write("c.lua", CHILDREN + 'print "in"; while true do end'))
    process.stdout.readline()
    process.send_signal(signal.SIGINT)
    jobrun.finish(process, 130)


@pytest.mark.parametrize("target", ["jobrun", "jobrun:rank1"])
def test_should_stop_turns_true_at_one_step_on_all_ranks(jobrun, target):
    loop = """
        local step = 0
        while not ctx:should_stop() do step = step + 1; if step == 1 then print "ready" end end
        print(step)
    """
    process = start_idle(jobrun, loop)
    os.kill(jobrun.pid_of(target), signal.SIGTERM)
    jobrun.finish(process, 143)
    assert jobrun.log(0) == jobrun.log(1) != "ready\n"


def test_a_rank_that_outstays_its_grace_is_killed(jobrun):
    process = start_idle(jobrun, "ctx:should_stop();" + IDLE, "--grace", 0.2)
    process.terminate()
    assert "raise launch.grace" in jobrun.finish(process, 143).err


def test_a_second_ctrl_c_does_not_wait(jobrun):
    process = start_idle(jobrun, IDLE, "--grace", 1000, teardown='print "closing"; ctx:sleep(1000)')
    process.send_signal(signal.SIGINT)
    jobrun.wait_for_logs(2, "closing")
    process.send_signal(signal.SIGINT)
    jobrun.finish(process, 130)
