"""`configure` and `finish`, which run beside no rank, are under the time-out too."""

import pytest

HANGS = ['os.execute "sleep 1000"', "while true do end", "while true do pcall(function() while true do end end) end"]


@pytest.mark.parametrize("hang", HANGS)
def test_a_configure_that_hangs_is_shown_and_ended(jobrun, hang):
    err = jobrun.run(1, jobrun.job("", configure=hang), "--stall-timeout", 0.3, status=124).err
    assert "configure wrote nothing for 0.3 s" in err
    assert "job.lua:4" in err
    assert "jobrun/" not in err
    assert not jobrun.dir.exists()


def test_a_configure_that_keeps_writing_may_take_longer(jobrun):
    job = jobrun.job("", configure='os.execute "for i in $(seq 30); do echo $i; sleep 0.1; done"')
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
