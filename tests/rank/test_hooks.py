"""The order of the hooks, and errors in them."""

import pytest


def test_hooks_run_in_order(jobrun):
    job = jobrun.job(
        'print("run", ctx.opt.added)',
        configure='print "configure"; opt.added = 7',
        setup='print "setup"',
        on_error='print "on_error"',
        teardown='print "teardown"',
        finish='print("finish", opt.added, status.state, status.exit_code)',
    )
    assert jobrun.run(2, job).out == "configure\nsetup\nrun\t7\nteardown\nfinish\t7\tsucceeded\t0\n"


def test_after_an_error_come_on_error_teardown_and_finish(jobrun):
    job = jobrun.job(
        "error({ code = 5 })",
        on_error='print("on_error", err.code)',
        teardown='print "teardown"',
        finish='print("finish", status.state, status.cause.rank)',
    )
    result = jobrun.run(1, job, status=1)
    assert result.out == "on_error\t5\nteardown\nfinish\tfailed\t0\n"
    assert '{"code": 5}' in result.err


@pytest.mark.parametrize("hook", ["setup", "teardown", "finish"])
def test_an_error_in_any_hook_fails_the_job(jobrun, hook):
    assert "broken hook" in jobrun.run(2, jobrun.job("", **{hook: 'error "broken hook"'}), status=1).err
    assert jobrun.status()["state"] == "failed"


def test_an_error_in_on_error_does_not_hide_the_first(jobrun):
    err = jobrun.run(1, jobrun.job('error "first"', on_error='error "second"', teardown='print "x"'), status=1).err
    assert err.index("first") < err.index("second")
    assert "x\n" in jobrun.log(0)
