"""A rank that needs no data from a small call goes on, and a mismatch is still found and placed."""

import re

import pytest

HELPERS = """local comm, t, all = ctx.comm, tensor.zeros { 4 }, tensor.zeros { 4 * ctx.world_size }; """
CALLS = {
    "broadcast(t, 0)": 0,
    "scatter(t, all, 0)": 0,
    "gather(all, t, 0)": 1,
    "reduce(t, 'sum', 0)": 1,
}


@pytest.mark.parametrize("call, early", CALLS.items())
def test_a_rank_goes_ahead_but_only_so_far(jobrun, call, early):
    body = f"""{HELPERS}
        local function count() local file = io.open "made"; return file and #file:read "a" or 0 end
        if ctx.rank ~= {early} then
          while count() < 20 do ctx:sleep(0.01) end
          ctx:sleep(0.3)
          assert(count() < 32, count())
        end
        for _ = 1, 100 do
          comm:{call}
          if ctx.rank == {early} then io.open("made", "a"):write("x"):close() end
        end
    """
    jobrun.run(2, jobrun.job(body))


@pytest.mark.parametrize("ranks", [2, 5])
def test_ranks_at_any_distance_get_the_right_data(jobrun, ranks):
    body = """
        local comm, size = ctx.comm, ctx.world_size
        local own_pace = ctx.rank + 1
        math.randomseed(1)
        for step = 1, 3000 do
          local count, root, kind = ({ 1, 4, 5, 100, 512, 513 })[math.random(6)], math.random(size) - 1, math.random(9)
          local t, all = tensor.zeros({ count }, "int64"):fill(step + ctx.rank), tensor.zeros({ count * size }, "int64")
          local total = count * (step * size + size * (size - 1) // 2)
          own_pace = own_pace * 48271 % 2147483647
          if own_pace % 300 == 0 then ctx:sleep(0.003) end
          if kind <= 2 then
            assert(comm:broadcast(t, root):sum() == count * (step + root))
          elseif kind <= 4 then
            assert(comm:scatter(t, all:fill(step + ctx.rank), root):sum() == count * (step + root))
          elseif kind <= 6 then
            assert(comm:gather(all, t, root):sum() == (ctx.rank == root and total or 0))
          elseif kind <= 8 then
            assert(comm:reduce(t, "sum", root):sum() == (ctx.rank == root and total or count * (step + ctx.rank)))
          else
            assert(comm:allreduce(t):sum() == total)
          end
        end
    """
    jobrun.run(ranks, jobrun.job(body))


@pytest.mark.parametrize("afterwards", ["", "comm:barrier()", "for _ = 1, 100 do comm:broadcast(t) end"])
@pytest.mark.parametrize(
    "first, second, sides",
    [
        ("broadcast(t, 0)", "broadcast(all, 0)", ["broadcast(4 x float32, root 0)", "broadcast(8 x float32, root 0)"]),
        ("broadcast(t, 0)", "broadcast(t, 1)", ["broadcast(4 x float32, root 0)", "broadcast(4 x float32, root 1)"]),
        ("reduce(t, 'sum', 1)", "gather(nil, t, 0)", ["reduce(4 x float32, sum, root 1)", "gather(4 x float32 per"]),
        ("broadcast(t, 0)", "allreduce(t)", ["broadcast(4 x float32, root 0)", "allreduce(4 x float32, sum)"]),
    ],
)
def test_a_mismatch_is_told_with_both_calls_and_their_lines(jobrun, first, second, sides, afterwards):
    body = f"""{HELPERS} if ctx.is_main then
        comm:{first} else
        comm:{second} end
        {afterwards}
    """
    err = jobrun.run(2, jobrun.job(body), status=1).err
    assert f"rank 0: {sides[0]}" in err
    assert f"rank 1: {sides[1]}" in err
    assert "rank 0 at job.lua:3; rank 1 at job.lua:4" in err


def test_nobody_gets_data_from_a_call_that_differs(jobrun):
    body = f"""{HELPERS}
        t:fill(ctx.rank)
        local ok = pcall(function() comm:broadcast(ctx.rank == 2 and t:rows(1, 2) or t, 0) end)
        print(ok, t:max(), comm:allreduce(1))
    """
    jobrun.run(3, jobrun.job(body))
    assert [jobrun.log(rank) for rank in range(3)] == ["true\t0.0\t3\n", "true\t0.0\t3\n", "false\t2.0\t3\n"]


def test_a_method_that_pcall_calls_itself_fails_on_every_rank(jobrun):
    jobrun.run(2, jobrun.job(f"{HELPERS} assert(not pcall(comm.broadcast, comm, ctx.is_main and t or all))"))


def test_ranks_that_learn_of_a_mismatch_late_all_fail_once(jobrun):
    body = f"""{HELPERS}
        comm:broadcast(t, ctx.rank)
        print(select(2, pcall(comm.barrier, comm)))
        print(comm:allreduce(1))
    """
    jobrun.run(3, jobrun.job(body))
    for rank in range(3):
        assert jobrun.log(rank).endswith(f"rank {rank} made that call earlier, at job.lua:3\n3\n")


def test_a_last_call_that_another_rank_never_makes_fails_the_run_hook(jobrun):
    job = jobrun.job(f"{HELPERS}\nif ctx.is_main then comm:broadcast(t) end", on_error="print 'heard'")
    result = jobrun.run(2, job, status=1)
    assert "job.lua:3: rank 1 has exited, and rank 0 waits for it in broadcast(4 x float32, root 0)" in result.err
    assert result.out == "heard\n"


def test_a_time_out_at_the_end_names_the_call_and_its_line(jobrun):
    job = jobrun.job(f"{HELPERS} if not ctx.is_main then ctx:sleep(1000) end\ncomm:broadcast(t)")
    err = jobrun.run(2, job, "--collective-timeout", 0.5, status=124).err
    assert re.search(r"rank 0 waits in broadcast\(4 x float32, root 0\) at job.lua:3", err)


def test_a_rank_that_has_passed_a_stray_call_takes_no_data(jobrun):
    body = f"""{HELPERS}
        if not ctx.is_main then comm:reduce(t, "sum", 0) end
        comm:broadcast(t:fill(1))
        if not ctx.is_main then print "used" end
        comm:broadcast(t:fill(2))
    """
    assert "rank 1: reduce(4 x float32" in jobrun.run(2, jobrun.job(body), status=1).err
    assert "used" not in jobrun.log(1)


@pytest.mark.parametrize("then", ["part:barrier()", "comm:recv(t, 1 - ctx.rank)", "comm:send(t, 1 - ctx.rank)"])
def test_any_other_call_first_compares_those_that_were_passed(jobrun, then):
    body = f"""{HELPERS} local part = comm:split(0)
        comm:broadcast(t, ctx.rank)
        {then}; print "went on"
    """
    assert "rank 1: broadcast(4 x float32, root 1)" in jobrun.run(2, jobrun.job(body), status=1).err
    assert "went on" not in jobrun.log(0) + jobrun.log(1)


@pytest.mark.parametrize(
    "then", ["os.exit(0)", "os.exit(0, true)", "os.execute('kill ' .. ctx.pid); ctx:sleep(1000)", "error 'odd'"]
)
def test_a_mismatch_is_told_however_the_hook_ends(jobrun, then):
    body = f"""{HELPERS}
        comm:broadcast(t, ctx.rank)
        io.open("made" .. ctx.rank, "w"):close()
        while not io.open("made" .. 1 - ctx.rank) do ctx:sleep(0.01) end
        {then}
    """
    assert "rank 1: broadcast(4 x float32, root 1)" in jobrun.run(2, jobrun.job(body), status=1).err


CAUGHT = f"{HELPERS} pcall(function() comm:broadcast(ctx.is_main and t or all) end)\n"


@pytest.mark.parametrize("then", ["", "comm:sendrecv(t, 1 - ctx.rank, t, 1 - ctx.rank)"])
def test_a_mismatch_that_the_waiting_rank_has_caught_fails_no_other(jobrun, then):
    jobrun.run(2, jobrun.job(CAUGHT + then))


def test_a_caught_mismatch_leaves_no_line_in_a_later_report(jobrun):
    job = jobrun.job(CAUGHT + "if ctx.is_main then ctx:sleep(1000) end\ncomm:recv(t, 0)")
    err = jobrun.run(2, job, "--collective-timeout", 0.5, status=124).err
    assert "job.lua:2" not in err
    assert "job.lua:3" in err
    assert "job.lua:4" in err
