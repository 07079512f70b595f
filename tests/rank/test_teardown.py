"""After a stop, collectives work in teardown. An error there is always reported."""

import os
import signal

import pytest
from cluster import start_nodes
from harness import needs_mpi, wait_until
from other_launchers import MPIRUN

PLACES = ["one node", "two nodes", *(pytest.param(kind, marks=needs_mpi) for kind in MPIRUN)]
SETUP = "ctx.pair = ctx.comm:split(ctx.rank % 2); ctx.large = tensor.ones({ 300000 }, nil, ctx.device)"
TEARDOWN = """
    local comm, t = ctx.comm, tensor.ones({ 300000 }, nil, ctx.device)
    assert(comm:allreduce(t, "avg"):min() == 1 and comm:allreduce(t):max() == 4)
    assert(ctx.pair:allreduce(ctx.rank) == 2 + 2 * (ctx.rank % 2))
    assert(comm:split(ctx.rank // 2):allreduce(1) == 2)
    if ctx.rank % 2 == 0 then
      comm:send(t:fill(ctx.rank), (ctx.rank + 3) % 4)
    else
      assert(comm:recv(t, (ctx.rank + 1) % 4):min() == (ctx.rank + 1) % 4)
    end
    require("jobrun.checkpoint").series(ctx):save(1, { a = 1 })
    print "saved"
"""
RUNS = {
    "asleep": 'print "ready"; ctx:sleep(1000)',
    "busy": """
        for step = 1, math.huge do
          ctx.comm:allreduce(ctx.large, "max"); ctx.pair:barrier(); ctx.comm:allgather_value(step)
          if step == 3 then print "ready" end
        end
    """,
    "in the middle of large messages": """
        local t = tensor.ones { 1 << 23 }
        ctx.comm:allreduce(t, "max"); print "ready"
        while true do ctx.comm:allreduce(t, "max") end
    """,
    "in different calls": """
        print "ready"
        if ctx.rank == 0 then ctx.comm:allreduce(ctx.large) end
        if ctx.rank == 1 then ctx.pair:barrier() end
        if ctx.rank == 2 then ctx.comm:send(ctx.large, 0) end
        ctx:sleep(1000)
    """,
    "some already in teardown": 'print "ready"; if ctx.rank == 3 then ctx:sleep(1000) end',
}


def stop(jobrun, place, job, *arguments, status=143):
    """Starts four ranks, asks one to stop when all are ready, and returns what the first node says."""
    arguments = ["--dir", jobrun.dir, *arguments, job]
    if place == "one node":
        nodes = [jobrun.start("-n", 4, *arguments)]
    elif place == "two nodes":
        nodes = start_nodes(jobrun, [2, 2], *arguments)
    else:
        jobrun.env["ASAN_OPTIONS"] += ":detect_leaks=0"
        nodes = [jobrun.start(*arguments, "--backend", "mpi", wrapper=[*MPIRUN[place], "-n", "4"])]
    jobrun.wait_for_logs(4)
    os.kill(jobrun.pid_of("jobrun:rank1"), signal.SIGTERM)
    errors = [jobrun.finish(node, status).err for node in nodes]
    wait_until(lambda: not jobrun.processes())
    return errors[0]


def check_saved(jobrun, err):
    assert [jobrun.log(rank) for rank in range(4)] == ["ready\nsaved\n"] * 4, err
    assert list(jobrun.dir.rglob("complete.json"))
    assert jobrun.status()["state"] == "stopped"


@pytest.mark.parametrize("place", PLACES)
@pytest.mark.parametrize("run", RUNS)
def test_teardown_saves_after_a_stop(jobrun, place, run):
    check_saved(jobrun, stop(jobrun, place, jobrun.job(RUNS[run], setup=SETUP, teardown=TEARDOWN)))


@pytest.mark.parametrize("run", ["in different calls", "some already in teardown"])
def test_teardown_has_collectives_on_gpu_tensors_after_a_stop(gpu, run):
    check_saved(gpu, stop(gpu, "one node", gpu.job(RUNS[run], setup=SETUP, teardown=TEARDOWN)))


@pytest.mark.parametrize("place", PLACES[:2])
def test_a_stop_does_not_disturb_a_teardown_that_has_begun(jobrun, place):
    teardown = 'print "ready"; if ctx.rank == 3 then ctx:sleep(0.3) end' + TEARDOWN
    check_saved(jobrun, stop(jobrun, place, jobrun.job("", setup=SETUP, teardown=teardown)))


@pytest.mark.parametrize("place", PLACES)
def test_messages_keep_their_order_into_teardown(jobrun, place):
    run = """
        if ctx.rank == 0 then ctx.comm:send(tensor.ones { 1 }, 3) end
        print "ready"
        if ctx.rank == 2 then ctx.comm:recv(tensor.ones { 1 }, 1) end
        ctx:sleep(1000)
    """
    teardown = """
        local comm, t = ctx.comm, tensor.zeros { 1 }
        comm:barrier()
        if ctx.rank < 2 then comm:send(t:fill(2), 3 - ctx.rank) else print(comm:recv(t, 3 - ctx.rank):get(1)) end
        if ctx.rank == 3 then print(comm:recv(t, 0):get(1)) end
    """
    err = stop(jobrun, place, jobrun.job(run, teardown=teardown))
    assert [jobrun.log(2), jobrun.log(3)] == ["ready\n2.0\n", "ready\n1.0\n2.0\n"], err


@pytest.mark.parametrize("place", PLACES[:3])
def test_no_later_message_stands_in_for_an_abandoned_one(jobrun, place):
    # The time-out proves that the send had begun.
    run = """
        ctx.t = tensor.ones({ ctx.rank % 3 == 0 and 1 << 25 or 1 }, "uint8")
        if ctx.rank == 0 then assert(not pcall(ctx.comm.send, ctx.comm, ctx.t, 3)) end
        print "ready"; ctx:sleep(1000)
    """
    teardown = """
        if ctx.rank == 0 then pcall(ctx.comm.send, ctx.comm, ctx.t:fill(2), 3) end
        if ctx.rank == 3 then print(pcall(ctx.comm.recv, ctx.comm, ctx.t, 0) or ctx.t:max()) end
    """
    err = stop(jobrun, place, jobrun.job(run, teardown=teardown), "--collective-timeout", 2)
    assert jobrun.log(3) == "ready\n1\n", err


@pytest.mark.parametrize("counts", [[2], [1, 1]])
def test_teardown_receives_what_a_rank_sent_before_it_failed(jobrun, counts):
    job = jobrun.job(
        'if ctx.rank == 1 then ctx.comm:send(tensor.ones { 1 }, 0); error "boom" end; ctx:sleep(1000)',
        teardown="if ctx.is_main then print(ctx.comm:recv(tensor.zeros { 1 }, 1):get(1)) end",
    )
    for node in start_nodes(jobrun, counts, "--dir", jobrun.dir, job):
        jobrun.finish(node, 1)
    assert jobrun.log(0) == "1.0\n"


def test_a_call_in_teardown_may_meet_one_in_run(jobrun):
    call = "print(ctx.comm:allreduce(1))"
    job = jobrun.job(f"if ctx.is_main then {call} end", teardown=f"if not ctx.is_main then {call} end")
    assert jobrun.run(2, job).out == "2\n"


@pytest.mark.parametrize("place", PLACES[:2])
def test_a_save_that_fails_for_a_dead_peer_is_reported_after_a_stop(jobrun, place):
    teardown = """
        if ctx.rank == 3 then os.execute("kill -9 " .. ctx.pid) end
        if not pcall(ctx.comm.barrier, ctx.comm) then error("nothing was saved", 0) end
    """
    err = stop(jobrun, place, jobrun.job(RUNS["asleep"], teardown=teardown))
    assert "ranks 0, 1 and 2 failed in teardown: nothing was saved" in err
    assert "in teardown: nothing was saved" in jobrun.log(1)
    assert jobrun.status()["state"] == "stopped"


def test_a_rank_that_is_killed_before_its_teardown_is_named(jobrun):
    run = 'coroutine.wrap(function() print "ready"; while ctx.rank == 2 do end end)(); ctx:sleep(1000)'
    assert "killed rank 2 before teardown" in stop(jobrun, "one node", jobrun.job(run, teardown=""))


def test_a_teardown_that_fails_by_itself_fails_a_stopped_job(jobrun):
    teardown = 'if ctx.rank == 2 then error("interrupted: by the disk", 0) end'
    err = stop(jobrun, "one node", jobrun.job(RUNS["asleep"], teardown=teardown), status=1)
    assert err.count("in teardown: interrupted: by the disk") == 1
    assert jobrun.status()["cause"]["rank"] == 2


@pytest.mark.parametrize("counts", [[2], [1, 1]])
def test_errors_in_closing_hooks_are_reported_beside_the_first_failure(jobrun, counts):
    job = jobrun.job(
        'if ctx.rank == 1 then error(("long\\n"):rep(20)) end; ctx.comm:barrier()',
        on_error='error("no alarm", 0)',
        teardown="if ctx.is_main then ctx.comm:barrier() end",
    )
    err = [jobrun.finish(node, 1).err for node in start_nodes(jobrun, counts, "--dir", jobrun.dir, job)][0]
    assert "rank 1 failed in on_error: no alarm" in err
    assert "rank 0 failed in teardown: job.lua:5: barrier: interrupted: rank 1 failed" in err
    assert "in teardown: job.lua:5: barrier: interrupted: rank 1 failed" in jobrun.log(0)
    assert jobrun.status()["cause"]["rank"] == 1


def test_the_cause_leaves_out_a_call_that_the_failure_interrupted(jobrun):
    job = jobrun.job(
        'if ctx.rank == 1 then error "boom" end; ctx:sleep(1000)',
        teardown="if ctx.rank == 1 then ctx.comm:barrier() end",
    )
    assert jobrun.run(2, job, status=1).err.count("in teardown") == 1
    message = jobrun.status()["cause"]["message"]
    assert "boom" in message and "teardown" not in message
    assert "boom" in jobrun.log(1) and "in teardown" in jobrun.log(1)


def test_an_error_after_the_interrupt_is_logged(jobrun):
    run = """
        local _, interrupt = pcall(function() print "ready"; while true do end end)
        error(ctx.rank == 2 and "interrupted: by the disk" or interrupt)
    """
    stop(jobrun, "one node", jobrun.job(run))
    assert "after the interrupt: job.lua" in jobrun.log(2) and "by the disk" in jobrun.log(2)
    assert jobrun.log(1) == "ready\n"
    assert jobrun.status()["state"] == "stopped"


@pytest.mark.parametrize("place, name", [("one node", "SEGV"), ("two nodes", "KILL")])
def test_a_rank_that_dies_in_teardown_is_named(jobrun, place, name):
    teardown = f'if ctx.rank == 3 then os.execute("kill -{name} " .. ctx.pid) end'
    err = stop(jobrun, place, jobrun.job(RUNS["asleep"], teardown=teardown))
    assert f"rank 3 died of SIG{name} in teardown" in err


def test_a_program_that_teardown_starts_does_not_get_the_stops_signal(jobrun):
    run = 'ctx.comm:barrier(); if ctx.is_main then os.execute("kill " .. ctx.pid) end; ctx:sleep(1000)'
    job = jobrun.job(run, teardown='print(os.execute "sleep 0.02")')
    # The ranks race with the supervisor, so many of them, several times.
    for _ in range(5):
        assert jobrun("-n", 16, "--print", "all", job, status=143).out.count("true\texit\t0") == 16


def test_a_second_ctrl_c_names_the_ranks_that_it_kills(jobrun):
    job = jobrun.job(RUNS["asleep"], teardown='print "saving"; ctx:sleep(1000)')
    process = jobrun.start("-n", 2, "--dir", jobrun.dir, job)
    jobrun.wait_for_logs(2)
    process.send_signal(signal.SIGINT)
    wait_until(lambda: all("saving" in jobrun.log(rank) for rank in range(2)))
    process.send_signal(signal.SIGINT)
    assert "killed ranks 0 and 1 with SIGKILL at a second Ctrl-C" in jobrun.finish(process, 130).err


@pytest.mark.parametrize("place", PLACES[2:])
def test_a_stop_between_teardowns_lets_every_rank_leave_mpi(jobrun, place):
    # A rank that is killed doesn't flush its file. The last teardown outlasts the 2 s that a deaf rank gets.
    teardown = """
        KEPT = io.open("left" .. ctx.rank, "w"); KEPT:write "whole"
        if ctx.rank == 1 then
          while not io.open "left0" do ctx:sleep(0.005) end
          os.execute("kill " .. ctx.pid); ctx:sleep(2.5)
        end
    """
    jobrun.env["ASAN_OPTIONS"] += ":detect_leaks=0"
    job = jobrun.job("", teardown=teardown)
    err = jobrun("--dir", jobrun.dir, job, "--backend", "mpi", wrapper=[*MPIRUN[place], "-n", "2"], status=143).err
    assert [(jobrun.folder / f"left{rank}").read_text() for rank in range(2)] == ["whole"] * 2, err
