"""`cause.kind` in status.json; and that no name, text or field of `ctx` steers jobrun."""

import sys

import pytest
from cluster import run_nodes, start_nodes
from harness import wait_until
from jobs import LOOP


@pytest.mark.parametrize(
    "body, status, kind",
    [
        ('error "it timed out"', 1, "error"),
        ("os.exit(124)", 124, "exit"),
        ('os.execute("kill -SEGV " .. ctx.pid)', 139, "signal"),
        ('os.execute("kill -KILL " .. ctx.pid)', 137, "signal"),
        ("ctx:sleep(1000)", 124, "timeout"),
        ("return", 1, "exit"),
    ],
)
@pytest.mark.parametrize("counts", [[2], [1, 1]])
def test_a_lua_ranks_failure_has_a_kind(jobrun, counts, body, status, kind):
    job = jobrun.job(f"if ctx.rank == 1 then {body} end; ctx.comm:barrier()")
    run_nodes(jobrun, counts, "--dir", jobrun.dir, "--collective-timeout", 3, job, status=status)
    assert jobrun.status()["cause"].items() >= {"kind": kind, "rank": 1}.items()


@pytest.mark.parametrize(
    "code, status, kind", [("1 / 0", 1, "error"), ("exit(3)", 3, "exit"), ("import os; os.abort()", 134, "signal")]
)
def test_a_programs_failure_has_a_kind(jobrun, code, status, kind):
    jobrun("exec", "--dir", jobrun.dir, sys.executable, "-c", code, status=status)
    assert jobrun.status()["cause"]["kind"] == kind


def test_a_failure_of_finish_is_of_the_kind_hook(jobrun):
    jobrun.run(1, jobrun.job("", finish='error "x"'), status=1)
    assert jobrun.status()["cause"]["kind"] == "hook"


@pytest.mark.parametrize("how, status, kind", [("kill", 1, "node"), ("terminate", 143, "signal")])
def test_a_lost_node_and_a_stop_have_kinds(jobrun, how, status, kind):
    leader, follower = start_nodes(jobrun, (1, 1), jobrun.job(LOOP), "--dir", jobrun.dir)
    jobrun.wait_for_logs(2)
    getattr(follower, how)()
    jobrun.finish(leader, status)
    jobrun.finish(follower, None)
    assert jobrun.status()["cause"]["kind"] == kind


def test_an_error_that_reads_like_jobruns_own_is_the_ranks_that_raised_it(jobrun):
    job = jobrun.job('if ctx.is_main then ctx:sleep(0.3); error "rank 1 has exited, and rank 0 is sad" end')
    jobrun.run(2, job, status=1)
    assert jobrun.status()["cause"]["rank"] == 0


def test_a_collectives_error_that_was_caught_is_not_taken_for_the_cause(jobrun):
    jobrun.run(2, jobrun.job('if ctx.is_main then pcall(ctx.comm.barrier, ctx.comm); error "other" end'), status=1)
    assert jobrun.status()["cause"].items() >= {"rank": 0, "kind": "error"}.items()


def test_a_job_named_tokenizer_keeps_its_sync_file(jobrun):
    sync = jobrun.folder / "sync"
    options = dict(rendezvous=f"file://{sync}", env={"JOBRUN_TOKEN": ""})
    (leader,) = start_nodes(jobrun, (1, 1), jobrun.job(""), "--id", "tokenizer", only=[0], **options)
    wait_until(sync.exists)
    record = sync.read_text()
    for index in 0, 1:
        (other,) = run_nodes(jobrun, (1, 1), "job.lua", "--id", "other", only=[index], status=2, **options)
        assert "its launch.id is 'tokenizer'" in other.err
    assert sync.read_text() == record
    run_nodes(jobrun, (1, 1), "job.lua", "--id", "tokenizer", only=[1], **options)
    jobrun.finish(leader)


@pytest.mark.parametrize("counts", [[2], [1, 1]])
def test_a_hook_may_replace_any_field_of_ctx(jobrun, counts):
    body = """
        ctx.comm = ctx.comm:split(nil)
        ctx.dir, ctx.is_main, ctx.rank, ctx.opt = "elsewhere", not ctx.is_main, nil, nil
        ctx:log_metrics(1, { by = tonumber(os.getenv "RANK") })
        ctx:save_result { ctx:should_stop() }
    """
    run_nodes(jobrun, counts, "--dir", jobrun.dir, jobrun.job(body, teardown='print "down"'))
    assert jobrun.log(0) == jobrun.log(1) == "down\n"
    assert '"by": 0' in (jobrun.dir / "metrics.jsonl").read_text()
    assert (jobrun.dir / "result.json").read_text().split() == ["[", "false,", "false", "]"]


def test_the_absent_rank_is_blamed_though_the_waiting_one_is_gone_before_the_survey(jobrun):
    job = jobrun.job("""
        os.execute "sleep 1000 &"
        if ctx.is_main then ctx:sleep(1000) end
        ctx.comm:barrier()
    """)
    for turn in range(4):
        jobrun.dir = jobrun.folder / f"run{turn}"
        err = run_nodes(jobrun, (1, 1), "--dir", jobrun.dir, "--collective-timeout", 1, job, status=124)[0].err
        assert "rank 1 waits in barrier()" in err
        assert jobrun.status()["cause"]["rank"] == 0
