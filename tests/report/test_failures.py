"""What jobrun says of a Lua rank that fails, and which rank it blames."""

import pytest
from cluster import run_nodes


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


def test_a_rank_that_is_slow_to_exit_is_still_the_one_blamed(jobrun):
    job = jobrun.job(
        'if ctx.rank == 2 then error "root" end; ctx.comm:barrier()', on_error="ctx:sleep(0.5)", teardown='print "down"'
    )
    jobrun.run(4, job, status=1)
    assert jobrun.status()["cause"]["rank"] == 2
    assert all("down" in jobrun.log(rank) for rank in range(4))


def test_a_stack_overflow_is_an_ordinary_error(jobrun):
    assert "stack overflow" in jobrun.run(1, jobrun.job("local function f() return 1 + f() end f()"), status=1).err


def test_a_crash_in_c_names_the_lua_line(jobrun):
    job = jobrun.job('\n\nif ctx.rank == 1 then\npackage.loadlib("libc.so.6", "abort")() end\nctx.comm:barrier()')
    report = jobrun.run(3, job, status=134).err.splitlines()
    assert "killed by SIGABRT, at:" in report[0]
    assert any("job.lua:3" in line for line in report)
    assert report[-2:][0].endswith("ranks 0 and 2 were ended")
    assert report[-1].endswith(f"{jobrun.dir}/rank1.log")


def test_a_report_stays_short(jobrun):
    job = jobrun.job('local function f(n) return n == 0 and error(("x\\n"):rep(99)) or f(n - 1) + 1 end f(50)')
    assert len(jobrun.run(16, job, status=1).err.splitlines()) <= 15


@pytest.mark.parametrize("counts", [[2], [1, 1]])
def test_a_rank_that_leaves_early_is_blamed(jobrun, counts):
    job = jobrun.job("if ctx.is_main then ctx.comm:barrier() end")
    err = run_nodes(jobrun, counts, "--dir", jobrun.dir, job, status=1)[0].err
    assert "exited with status 0, too early" in err
    assert "call_interruptibly" not in err
    assert jobrun.status()["cause"]["rank"] == 1
