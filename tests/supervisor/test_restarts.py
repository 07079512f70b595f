"""When a job starts again, and when it doesn't."""


def test_a_stop_request_is_never_retried(jobrun):
    job = jobrun.job('os.execute("kill " .. ctx.pid); ctx:sleep(1000)', teardown='error "and then this"')
    jobrun.run(2, job, "--max-restarts", 3, status=None)
    assert jobrun.status()["attempts"] == 1


def test_a_restart_reaps_the_children_of_the_attempt_before(jobrun):
    script = """
        if [ "$TORCHELASTIC_RESTART_COUNT" = 1 ]; then ! kill -0 $(cat pids) 2>/dev/null; exit; fi
        if [ "$RANK" = 0 ]; then setsid sleep 1000 & echo $! >pids; wait; fi
        while [ ! -s pids ]; do sleep 0.01; done; exit 1
    """
    jobrun("exec", "-n", 2, "--max-restarts", 1, "sh", "-c", script)


def test_a_program_that_cannot_start_is_not_retried(jobrun):
    jobrun("exec", "--max-restarts", 2, "--dir", jobrun.dir, "no-such-program", status=127)
    assert jobrun.status()["attempts"] == 1


def test_a_failed_job_restarts_without_configure(jobrun):
    job = jobrun.job("print(ctx.attempt, ctx.resumed); assert(ctx.attempt == 2)", configure='print "configure"')
    assert jobrun.run(1, job, "--max-restarts", 5).out == "configure\n0\tfalse\n1\ttrue\n2\ttrue\n"
    assert jobrun.status()["attempts"] == 3
