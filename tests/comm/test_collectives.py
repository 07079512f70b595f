"""Collectives give the right result, or an error that says what each rank did."""

import pytest
from harness import IS_SANITIZED, PATIENCE


@pytest.mark.parametrize("ranks", range(1, 10))
def test_collectives_match_the_reference(jobrun, ranks):
    assert jobrun.suite("collectives.lua", ranks).out == "8 passed\n"


@pytest.mark.parametrize("instructions", ["baseline", "avx2"])
def test_collectives_match_it_with_older_instructions(jobrun, instructions):
    assert jobrun.suite("collectives.lua", 3, env={"JOBRUN_SIMD": instructions}).out == "8 passed\n"


@pytest.mark.parametrize(
    "call, expected",
    [
        ("comm:allreduce(tensor.zeros { odd and 8 or 4 })", ["(4 x float32", "(8 x float32"]),
        ("comm:allreduce(tensor.zeros { odd and 100000 or 0 })", ["(0 x float32", "(100000 x float32"]),
        ('comm:allreduce(tensor.zeros({ 4 }, odd and "int32" or "float32"))', ["float32", "int32"]),
        ('comm:allreduce(tensor.zeros { 4 }, odd and "max" or "sum")', ["sum", "max"]),
        ("comm:broadcast(tensor.zeros { 4 }, odd and 1 or 0)", ["root 0", "root 1"]),
        ("if odd then comm:barrier() else comm:allreduce(tensor.zeros { 4 }) end", ["barrier", "allreduce"]),
        ("comm:allreduce(odd and 1 or tensor.zeros { 1 })", ["number", "float32"]),
        (
            "if odd then comm:recv(tensor.zeros { 8 }, 0) elseif ctx.is_main then comm:send(tensor.zeros { 4 }, 1) end",
            ["(4 x float32", "(8 x float32"],
        ),
        ("comm:recv(tensor.zeros { 1 }, (ctx.rank + 1) % 3)", ["deadlock", "rank 0: recv", "rank 2: recv"]),
        ("if not odd then comm:barrier() end", ["rank 1 has exited", "barrier"]),
    ],
)
def test_ranks_that_disagree_get_each_side(jobrun, call, expected):
    err = jobrun.run(3, jobrun.job(f"local comm, odd = ctx.comm, ctx.rank == 1; {call}"), status=1).err
    for text in expected:
        assert text in err


def test_a_time_out_names_the_absent_rank(jobrun):
    job = jobrun.job("if ctx.rank == 1 then ctx:sleep(1000) end; ctx.comm:barrier()")
    assert "waiting for rank 1" in jobrun.run(3, job, "--collective-timeout", 1, status=124).err


def test_far_more_ranks_than_cores(jobrun):
    job = jobrun.job(
        "local t = tensor.zeros { 5000 }; for _ = 1, 50 do ctx.comm:allreduce(t:fill(1)) end; print(t:sum())"
    )
    assert jobrun.run(64, job).out == "320000.0\n"


def test_dropped_tensors_are_given_back(jobrun):
    job = jobrun.job("""
        for _ = 1, 200 do ctx.comm:allreduce(tensor.ones { 1 << 20 }) end
        print(io.open("/proc/self/status"):read("a"):match "VmHWM:%s*(%d+)")
    """)
    assert int(jobrun.run(2, job).out) < 200_000


def test_a_tensor_made_before_the_ranks_start_is_each_ranks_own(jobrun):
    config = """
        local early = require("jobrun.tensor").ones { 100000 }
        return { hooks = { run = function(ctx) print(ctx.comm:allreduce(early:mul_(ctx.rank + 1)):sum()) end } }
    """
    assert jobrun.run(3, jobrun.write("c.lua", config)).out == "600000.0\n"


def test_a_spare_result_is_allowed(jobrun):
    job = jobrun.job("""
        local comm = ctx.comm
        comm:barrier(nil, {})
        print(comm:allreduce(tensor.ones { 1 }, ("SUM"):gsub(".", string.lower)):sum())
        print(comm:allreduce(ctx.rank, assert("max", "no operation")), comm:allgather_value(("a"):gsub("a", "b"))[2])
    """)
    assert jobrun.run(2, job).out == "2.0\n1\tb\n"


@pytest.mark.parametrize("call", ["broadcast_value", "allgather_value"])
def test_a_value_that_repeats_itself_without_bound_is_refused(jobrun, call):
    job = jobrun.job(f"""
        local t = {{ 1 }}
        for depth = 1, 100 do
          t = {{ t, t }}
          if depth == 10 then ctx.comm:{call}(t) end
          if depth == 40 or depth == 100 then print(pcall(ctx.comm.{call}, ctx.comm, t)) end
        end
        t = {{}}; t[1], t[2] = t, t
        print(pcall(ctx.comm.{call}, ctx.comm, t))
    """)
    out = jobrun.run(1, job).out
    assert (out.count("more than the limit of 100000000 items"), out.count("contains itself")) == (2, 1)


def test_a_spare_result_may_follow_a_peer(jobrun):
    job = jobrun.job("""
        local comm, t, peer = ctx.comm, tensor.ones { 1 }, 1 - ctx.rank
        local move = ctx.is_main and comm.recv or comm.send
        comm:barrier(ctx)
        print(move(comm, t:fill(ctx.rank), assert(peer, "no peer")):get(1))
        print(move(comm, t:fill(2 * ctx.rank), ("r" .. peer):gsub("r", "")):get(1))
        print(move(comm, t:fill(3 * ctx.rank), math.modf(peer + 0.5)):get(1))
    """)
    assert jobrun.run(2, job).out == "1.0\n2.0\n3.0\n"


@pytest.mark.skipif(IS_SANITIZED, reason="the sanitizers' own memory would be measured")
@pytest.mark.slow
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


def test_a_sendrecv_behind_a_full_queue_receives_first(jobrun):
    body = """
        local comm, peer, t = ctx.comm, 1 - ctx.rank, tensor.zeros { 1 }
        for number = 1, 8 do comm:send(t:fill(number), peer) end
        assert(comm:sendrecv(t, peer, t:fill(9), peer):get(1) == 1)
        for number = 2, 9 do assert(comm:recv(t, peer):get(1) == number) end
    """
    jobrun.run(2, jobrun.job(body))
