"""Failures and signals. The fixture checks after each test that nothing is left."""

import os
import signal
import time

import pytest
from harness import wait_until

CHILDREN = """os.execute [[sleep 1000 & setsid sh -c 'trap "" TERM HUP; sleep 1000 & sleep 1000' &]]\n"""
IDLE = 'print "ready"; ctx:sleep(1000)'


def start_idle(jobrun, body=IDLE, *arguments, **hooks):
    process = jobrun.start("-n", 2, "--dir", jobrun.dir, jobrun.job(CHILDREN + body, **hooks), *arguments)
    jobrun.wait_for_logs(2)
    return process


def test_a_lua_error_is_shown_once_with_its_place(jobrun):
    job = jobrun.job("""
        local function inner() error "it broke" end
        inner()
    """)
    err = jobrun.run(4, job, status=1).err
    assert err.count("job.lua:2: it broke") == err.count("stack traceback") == 1
    assert "job.lua:3: in " in err
    assert "jobrun/rank" not in err
    assert "it broke" in jobrun.log(jobrun.status()["cause"]["rank"])


@pytest.mark.parametrize(
    "others",
    [
        "ctx.comm:barrier()",
        "ctx:sleep(1000)",
        "while true do end",
        'os.execute "sleep 1000"',
        "while true do pcall(ctx.sleep, ctx, 1) end",
    ],
)
@pytest.mark.parametrize(
    "failure, status", [('error "x"', 1), ("os.exit(7)", 7), ('os.execute("kill -SEGV " .. ctx.pid)', 139)]
)
def test_the_first_failure_ends_every_rank_and_descendant(jobrun, others, failure, status):
    job = jobrun.job(f"{CHILDREN} ctx.comm:barrier(); if ctx.rank == 1 then {failure} else {others} end")
    assert "rank 1 on " in jobrun.run(3, job, status=status).err
    assert jobrun.status().items() >= {"state": "failed", "exit_code": status}.items()
    assert jobrun.status()["cause"]["rank"] == 1


def test_a_rank_that_is_slow_to_exit_is_still_the_one_blamed(jobrun):
    job = jobrun.job(
        'if ctx.rank == 2 then error "root" end; ctx.comm:barrier()', on_error="ctx:sleep(0.5)", teardown='print "down"'
    )
    jobrun.run(4, job, status=1)
    assert jobrun.status()["cause"]["rank"] == 2
    assert all("down" in jobrun.log(rank) for rank in range(4))


def test_descendants_end_with_a_job_that_succeeds(jobrun):
    jobrun.run(2, jobrun.job(CHILDREN, configure=CHILDREN, finish=CHILDREN))
    assert not jobrun.processes()


def test_descendants_of_a_config_that_is_refused_end_too(jobrun):
    jobrun(jobrun.write("c.lua", CHILDREN + "return 1"), status=2)
    assert not jobrun.processes()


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


@pytest.mark.parametrize("victim", ["jobrun", "jobrun:node", "jobrun:rank1"])
def test_sigkill_to_any_process_leaves_nothing(jobrun, victim):
    process = start_idle(jobrun)
    os.kill(jobrun.pid_of(victim), signal.SIGKILL)
    jobrun.finish(process, -9 if victim == "jobrun" else 137)
    wait_until(lambda: not jobrun.processes(), "the processes to end")
    assert jobrun.status()["exit_code"] == 137
    assert victim != "jobrun:rank1" or "which jobrun did not send" in process.err


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGINT])
def test_a_signal_during_start_up_leaves_nothing(jobrun, number):
    job = jobrun.job(CHILDREN + IDLE)
    for delay in range(30):
        process = jobrun.start("-n", 4, job, start_new_session=True)
        time.sleep(delay * 0.0005)
        os.killpg(process.pid, number)
        assert jobrun.finish(process, None).returncode in (-number, 128 + number)
        wait_until(lambda: not jobrun.processes(), "the processes to end")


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


def test_a_failing_command_ends_its_peers_and_their_children(jobrun):
    script = 'setsid sleep 1000 & if [ "$RANK" = 1 ]; then sleep 0.1; exit 3; fi; sleep 1000'
    jobrun.run(3, jobrun.write("c.lua", f"return {{ command = {{ 'sh', '-c', [[{script}]] }} }}"), status=3)
    assert jobrun.status()["cause"]["rank"] == 1


def test_a_silent_job_times_out(jobrun):
    assert "stall_timeout" in jobrun.run(2, jobrun.job(IDLE), "--stall-timeout", 0.2, status=124).err


def test_a_stack_overflow_is_an_ordinary_error(jobrun):
    assert "stack overflow" in jobrun.run(1, jobrun.job("local function f() return 1 + f() end f()"), status=1).err
