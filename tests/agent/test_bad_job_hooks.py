"""A job hook that raises, loops, floods or crashes never blocks output, heartbeats, a stop or clean-up."""

import os
import signal

import pytest
from cluster import start_nodes
from harness import wait_until
from hook_jobs import ARGUMENTS, shell_job

SCRIPT = """echo one; echo '{"a": 1}' >> $JOBRUN_DIR/metrics.jsonl; """
LOOP = 'io.open("in", "w"):close(); os.execute "setsid sleep 1000 &"; while true do end'


@pytest.mark.parametrize("hook", ["prepare", "before_command", "on_output", "on_metrics"])
@pytest.mark.parametrize(
    "body, expected",
    [
        ('error "oops"', "failed: job.lua:2: oops"),
        ("os.exit(5)", "exited with status 5"),
        ('os.execute "kill -SEGV $PPID"', "was killed by SIGSEGV, at:"),
    ],
)
def test_an_error_fails_the_attempt_and_names_the_hook(jobrun, hook, body, expected):
    err = jobrun.run(2, shell_job(jobrun, SCRIPT + "sleep 1000", **{hook: body}), "--max-restarts", 1, status=1).err
    assert f"the job hook {hook} {expected}" in err
    assert (jobrun.status()["cause"]["kind"], jobrun.status()["attempts"]) == ("hook", 2)


@pytest.mark.parametrize("hook", ARGUMENTS)
def test_a_stop_ends_a_hook_that_loops_and_says_where(jobrun, hook):
    job = shell_job(jobrun, SCRIPT + ("exit 3" if hook == "on_failure" else "sleep 1000"), **{hook: LOOP})
    nodes = start_nodes(jobrun, (1, 1), "--dir", jobrun.dir, "--grace", 1000, "--heartbeat-timeout", 2, job)
    wait_until((jobrun.folder / "in").exists)
    nodes[1].terminate()
    errors = "".join(jobrun.finish(node, 3 if hook == "on_failure" else 143).err for node in nodes)
    assert f"the job hook {hook} " in errors and "job.lua:2" in errors
    assert "lost" not in errors


def test_a_second_ctrl_c_does_not_wait_for_a_hook(jobrun):
    process = jobrun.start("--grace", 1000, shell_job(jobrun, "echo one; sleep 1000", on_output=LOOP))
    wait_until((jobrun.folder / "in").exists)
    process.send_signal(signal.SIGINT)
    wait_until(lambda: not any(name == "sh" for name in jobrun.processes().values()), "the rank to end")
    process.send_signal(signal.SIGINT)
    jobrun.finish(process, 130)


@pytest.mark.parametrize("hook, script, status", [("on_output", "seq 300000", 0), ("on_failure", "exit 3", 3)])
def test_the_result_waits_for_a_hook_only_as_long_as_the_grace(jobrun, hook, script, status):
    result = jobrun.run(1, shell_job(jobrun, script, **{hook: LOOP}), "--grace", 1, status=status)
    assert f"the job hook {hook} had not returned after 1 s (launch.grace), at:" in result.err
    assert "job.lua:2" in "".join(jobrun.status()["report"])
    assert hook != "on_output" or result.out.endswith("\n300000\n")


def test_lines_that_a_slow_hook_has_not_seen_are_mentioned(jobrun):
    job = shell_job(jobrun, "seq 300", on_output='os.execute "sleep 0.1"')
    assert "have not seen the lines after" in jobrun.run(1, job, "--grace", 0).err


@pytest.mark.parametrize("change", ["job.opt.command = nil", 'table.insert(job.opt.command, "--resume")'])
def test_on_failure_cannot_change_the_command(jobrun, change):
    err = jobrun.run(1, shell_job(jobrun, "exit 3", on_failure=change + '; return "restart"'), status=3).err
    assert "changed job.opt in vain" in err and "command" in err


def test_on_metrics_gets_nested_floats_and_a_last_line_without_its_newline(jobrun):
    script = """printf '{"n": {"a": [NaN]}}' >> $JOBRUN_DIR/metrics.jsonl"""
    check = 'local a = metrics.n.a[1]; if a ~= a then job:fail "a NaN" end'
    assert "a NaN" in jobrun.run(1, shell_job(jobrun, script, on_metrics=check), status=1).err


def test_a_hook_that_floods_holds_up_nothing(jobrun):
    flood = 'while true do print(("x"):rep(1000)); job:fail "again" end'
    with open("/dev/null", "w") as nowhere:
        err = jobrun.run(
            1, shell_job(jobrun, "echo one; sleep 1000", on_output=flood), "--grace", 1, stdout=nowhere, status=1
        ).err
    assert err.count("again") == 1


def test_what_prepare_starts_lasts_for_the_run_and_no_longer(jobrun):
    prepare = 'if job.attempt == 0 then os.execute "setsid sleep 1000 & echo $! > pid" end'
    job = shell_job(jobrun, "kill -0 $(cat pid) && [ $TORCHELASTIC_RESTART_COUNT = 1 ]", prepare=prepare)
    jobrun.run(1, job, "--max-restarts", 1)


@pytest.mark.parametrize("victim", ["jobrun", "jobrun:node"])
def test_sigkill_leaves_no_hook_behind(jobrun, victim):
    process = jobrun.start(shell_job(jobrun, "true", prepare=LOOP))
    wait_until((jobrun.folder / "in").exists)
    os.kill(jobrun.pid_of(victim), signal.SIGKILL)
    jobrun.finish(process, None)
    wait_until(lambda: not jobrun.processes(), "the processes to end")


def test_a_job_without_them_has_no_process_for_them(jobrun):
    process = jobrun.start("exec", "sh", "-c", "echo up; exec sleep 1000")
    process.stdout.readline()
    assert "jobrun:hooks" not in jobrun.processes().values()
    process.terminate()
    jobrun.finish(process, 143)
