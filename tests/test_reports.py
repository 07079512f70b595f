"""What jobrun says of a job that hangs or fails, and of one that still runs."""

import json
import os
import signal

import pytest
from cluster import run_nodes
from harness import IS_SANITIZED, PATIENCE, needs_root, wait_until

STRAGGLER = """
    local function load_batch() print "ready"; {} end
    ctx:log_metrics(7, {{ loss = 0.5 }})
    if ctx.rank == 1 then load_batch() else print "ready" end
    ctx.comm:allreduce(tensor.zeros {{ 4 }})
"""
SLEEPING = STRAGGLER.format("while not io.open 'go' do ctx:sleep(0.01) end")


@pytest.mark.parametrize(
    "absence",
    [
        "while true do end",
        "ctx:sleep(1000)",
        "os.execute 'sleep 1000'",
        "os.execute('kill -STOP ' .. ctx.pid)",
        "coroutine.wrap(function() while true do end end)()",
    ],
)
def test_a_hang_shows_where_the_absent_rank_is(jobrun, absence):
    err = jobrun.run(3, jobrun.job(STRAGGLER.format(absence)), "--collective-timeout", 1.5, status=124).err
    warning, report = err.split("timed out after 1.5 s")
    assert "warning: a collective has waited" in warning
    for text in warning, report:
        assert "rank 1 on " in text and "never came" in text and "job.lua:4" in text
        assert "ranks 0 and 2 wait in allreduce(4 x float32, sum) at job.lua:5" in text
    assert ("stopped by a signal" in report) == ("STOP" in absence)
    assert len(report.splitlines()) <= 15
    assert jobrun.status()["cause"]["rank"] == 1


def test_a_hang_is_explained_across_nodes(jobrun):
    job = jobrun.job(STRAGGLER.format("ctx:sleep(1000)"))
    for node in run_nodes(jobrun, [1, 2], job, "--collective-timeout", 1.5, status=124):
        assert "rank 1 on " in node.err and "job.lua:2: in " in node.err


@pytest.mark.parametrize("call", ["ctx.comm:barrier()", "ctx.comm:recv(tensor.zeros { 1 }, 0)"])
def test_each_side_of_a_mismatch_or_deadlock_has_its_line(jobrun, call):
    own = "ctx.comm:allreduce(1)" if "barrier" in call else "ctx.comm:recv(tensor.zeros { 1 }, 1)"
    err = jobrun.run(2, jobrun.job(f"if ctx.is_main then {own} else\n{call} end"), status=1).err
    assert "rank 0 at job.lua:2; rank 1 at job.lua:3" in err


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


def test_status_shows_a_straggler_without_disturbing_the_job(jobrun):
    process = jobrun.start("-n", 3, "--dir", jobrun.dir, jobrun.job(SLEEPING))
    jobrun.wait_for_logs(3)

    def ranks():
        return json.loads(jobrun("status", "--json", "--stacks", jobrun.dir).out)["ranks"]

    wait_until(lambda: ranks()[1].get("kept_others_waiting", 0) > 0.5)
    first, late, _ = ranks()
    assert (first["state"], first["waiting_in"], first["step"]) == ("waiting", "allreduce(4 x float32, sum)", 7)
    assert late["state"] == "running" and late["memory_kib"] > 0
    assert late["kept_others_waiting"] > first.get("kept_others_waiting", 0)
    shown = jobrun("status", "--stacks", jobrun.dir).out
    assert "in allreduce(4 x float32, sum)" in shown and "job.lua:2: in " in shown and "loss 0.5" in shown
    jobrun.write("go", "")
    jobrun.finish(process)
    assert jobrun("status", jobrun.dir).out.startswith("job: succeeded, exit status 0")


def test_status_tells_a_dead_supervisor_from_a_finished_run(jobrun):
    assert "no runs" in jobrun("status").out
    jobrun(jobrun.job(""))
    process = jobrun.start(jobrun.job('os.execute "sleep 1000 &"; print "ready"; ctx:sleep(1000)'))
    process.stdout.readline()
    victims = [process.pid, jobrun.pid_of("jobrun:node")]
    for number in signal.SIGSTOP, signal.SIGKILL:
        for pid in victims:
            os.kill(pid, number)
    jobrun.finish(process, -9)
    wait_until(lambda: not jobrun.processes(), "the rank and its child to end")
    assert sorted(run["state"] for run in json.loads(jobrun("status", "--json").out)) == ["died", "succeeded"]
    assert "died" in jobrun("status").out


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


@pytest.mark.skipif(IS_SANITIZED, reason="the sanitizers need these resources themselves")
@pytest.mark.parametrize(
    "limit, body, expected",
    [
        ("-n 24", "", "ulimit -n"),
        ("-v 200000", "tensor.ones { 1 << 27 }", "ulimit -v"),
        ("-v 200000", "local t = {}; for i = 1, 1e9 do t[i] = {} end", "not enough memory"),
        ("-f 100", "tensor.ones { 1 << 20 }", "ulimit -f"),
    ],
)
def test_a_limit_that_is_too_low_is_named(jobrun, limit, body, expected):
    wrapper = ["sh", "-c", f'ulimit {limit} && exec "$@"', "-"]
    assert expected in jobrun.run(12, jobrun.job(body), wrapper=wrapper, status=1).err


@needs_root
@pytest.mark.skipif(IS_SANITIZED, reason="the sanitizers need processes themselves")
def test_too_few_processes_are_named(jobrun, tmp_path):
    # The limit binds only an ordinary user, who here may still reach the test's files.
    user = ["setpriv", "--reuid=54321", "--inh-caps=+dac_override", "--ambient-caps=+dac_override"]
    assert "ulimit -u" in jobrun.run(12, jobrun.job(""), wrapper=[*user, "prlimit", "--nproc=6"], status=1).err


@needs_root
@pytest.mark.parametrize(
    "mount, body, status, expected",
    [
        ("-o size=4k none /dev/shm", "ctx.comm:allreduce(tensor.ones { 1 << 24 })", 0, ""),
        ("-o ro none run", "", 2, "Read-only file system; choose another with --dir"),
        ("-o size=64k none run", "print(('x'):rep(1 << 17))", 0, "is incomplete: No space left on device"),
    ],
)
def test_small_or_unwritable_disks(jobrun, mount, body, status, expected):
    jobrun.dir.mkdir()
    wrapper = ["unshare", "--mount", "sh", "-c", f'mount -t tmpfs {mount} && exec "$@"', "-"]
    assert expected in jobrun.run(2, jobrun.job(body), wrapper=wrapper, status=status).err


def test_256_ranks_on_one_node(jobrun):
    assert jobrun.run(256, jobrun.job("print(ctx.comm:allreduce(tensor.ones { 5000 }):min())")).out == "256.0\n"


@pytest.mark.skipif(IS_SANITIZED, reason="the sanitizers' own memory would be measured")
def test_ten_million_collectives_leave_memory_flat(jobrun):
    body = """
        local comm, t = ctx.comm, tensor.zeros { 2 }
        for _, rounds in ipairs { 100000, 2500000 } do
          for _ = 1, rounds do comm:allreduce(t); comm:barrier(); comm:broadcast(t); comm:allreduce(1) end
          print(io.open("/proc/self/status"):read("a"):match "VmRSS:%s*(%d+)")
        end
    """
    process = jobrun.start("-q", "-n", 2, jobrun.job(body))
    # Ranks that share their cores with other work take minutes for this, and the test is not of speed.
    process.wait(5 * PATIENCE)
    before, after = map(int, jobrun.finish(process).out.split())
    assert after - before < 256


@pytest.mark.parametrize("counts", [[2], [1, 1]])
def test_a_rank_that_leaves_early_is_blamed(jobrun, counts):
    job = jobrun.job("if ctx.is_main then ctx.comm:barrier() end")
    err = run_nodes(jobrun, counts, "--dir", jobrun.dir, job, status=1)[0].err
    assert "exited with status 0, too early" in err
    assert "call_interruptibly" not in err
    assert jobrun.status()["cause"]["rank"] == 1


def test_a_program_that_cannot_start_is_not_retried(jobrun):
    jobrun("exec", "--max-restarts", 2, "--dir", jobrun.dir, "no-such-program", status=127)
    assert jobrun.status()["attempts"] == 1


def test_every_node_hears_that_the_run_directory_is_taken(jobrun):
    jobrun.run(1, jobrun.job(""))
    for node in run_nodes(jobrun, [1, 1], "--dir", jobrun.dir, "job.lua", status=2):
        assert "already holds a run" in node.err
