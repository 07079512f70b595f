"""An argument that would be ignored is an error where the job wrote it, and passes as a further result of a call."""

WRITTEN = [
    "barrier(comm)",
    'allreduce(t, "sum", { async = true })',
    'allreduce(1, nil, "max")',
    "broadcast(t, nil, 1)",
    'reduce(t, "sum", 0, t)',
    'allgather(all, t, "sum")',
    'reduce_scatter(t, all, "sum", { dim = 1 })',
    "alltoall(all, all, { 1, 3 })",
    "gather(all, t, 0, print)",
    "scatter(t, all, 0, { async = true })",
    "send(t, 1 - comm.rank, { tag = 7 })",
    "recv(t, 1 - comm.rank, { tag = 7 })",
    'split(0, 0, { backend = "mpi" })',
    "broadcast_value(1, 0, { group = comm })",
    "allgather_value(1, { group = comm })",
]


def test_each_collective_refuses_a_written_argument(jobrun):
    body = "local comm, t, all = ctx.comm, tensor.ones { 2 }, tensor.ones { 4 }\n"
    body += "".join(f"print(pcall(function() comm:{call} end))\n" for call in WRITTEN)
    lines = jobrun.run(2, jobrun.job(body)).out.splitlines()
    for call, line in zip(WRITTEN, lines, strict=True):
        assert line.startswith("false") and f"{call.split('(')[0]} takes " in line and "would ignore" in line
    assert lines[2].endswith("allreduce takes 2 arguments, and would ignore the string that is number 3")


def test_a_tag_is_ignored_with_one_warning(jobrun):
    job = jobrun.job("""
        local t = tensor.zeros { 1 }
        for tag = 1, 3 do
          if ctx.is_main then print(ctx.comm:recv(t, 1, tag):get(1)) else ctx.comm:send(t:fill(tag), 0, tag) end
        end
    """)
    assert jobrun.run(2, job).out == "1.0\n2.0\n3.0\n"
    assert [jobrun.log(rank).count("job.lua:4: a spare argument is ignored: send and") for rank in (0, 1)] == [1, 1]


def test_further_results_pass_in_silence(jobrun):
    job = jobrun.job("""
        local function with_table(value) return value, { seconds = 1 } end
        ctx:log_metrics(1, with_table { loss = 1 })
        require("jobrun.files").read(with_table "job.lua")
        local move = ctx.is_main and ctx.comm.recv or ctx.comm.send
        move(ctx.comm, tensor.ones { 1 }, string.unpack("B", string.char(1 - ctx.rank)))
    """)
    assert jobrun.run(2, job).err == ""


def test_what_may_be_meant_is_warned_of(jobrun):
    job = jobrun.job("""
        local function log(...) ctx:log_metrics(...) end
        log(1, { a = 1 }, { b = 2 })
        ctx.comm:allreduce(table.unpack({ 1, nil, "max" }, 1, 3))
        ctx.comm:allgather_value(table.unpack { 1, { group = ctx.comm } })
        local function write() return require("jobrun.checkpoint").write("a", {}, { b = 2 }) end
        write()
    """)
    err = jobrun.run(1, job).err
    for name in "log_metrics", "allreduce", "allgather_value", "checkpoint.write":
        assert f"a spare argument is ignored: {name} takes" in err
