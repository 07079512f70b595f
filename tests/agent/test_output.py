"""What reaches the terminal and the logs."""

import re
import subprocess
from pathlib import Path

from harness import IS_SANITIZED, wait_until

FLOOD = 'local line = ("x"):rep(999); for _ = 1, 100000 do print(line) end'


def test_print_is_shown_from_rank_0_and_the_rest_from_all(jobrun):
    job = jobrun.job('print("plain", ctx.rank); ctx:print("a\\nb", nil); io.stderr:write("err\\n")')
    result = jobrun.run(2, job)
    assert sorted(result.out.splitlines()) == [
        "[rank 0] a",
        "[rank 0] b\tnil",
        "[rank 1] a",
        "[rank 1] b\tnil",
        "plain\t0",
    ]
    assert sorted(result.err.splitlines()) == ["[rank 0] err", "[rank 1] err"]
    assert sorted(jobrun.log(1).splitlines()) == ["a", "b\tnil", "err", "plain\t1"]


def test_long_lines_written_in_pieces_stay_whole(jobrun):
    job = jobrun.job("""
        for _ = 1, 20 do
          for _ = 1, 50 do io.write(tostring(ctx.rank):rep(1000)); io.flush() end
          io.write "\\n"
        end
        io.write "unended"
    """)
    lines = jobrun.run(4, job, "--print", "all").out.splitlines()
    for rank in range(4):
        own = [str(rank) * 50000] * 20 + ["unended"]
        assert [line[9:] for line in lines if line.startswith(f"[rank {rank}] ")] == own
        assert jobrun.log(rank).splitlines() == own
    assert len(lines) == 84


def test_any_bytes_and_the_output_of_children_reach_the_log(jobrun):
    jobrun.run(2, jobrun.job('io.write "\\0\\xff\\n"; os.execute "echo child"'))
    assert (jobrun.dir / "rank1.log").read_bytes() == b"\0\xff\nchild\n"


def test_a_closed_pipe_does_not_end_the_job(jobrun):
    process = jobrun.start("--dir", jobrun.dir, jobrun.job(FLOOD))
    process.stdout.readline()
    process.stdout.close()
    process.stdout = None
    jobrun.finish(process)
    assert (jobrun.dir / "rank0.log").stat().st_size == 100_000_000


def test_a_reader_that_stalls_neither_hangs_the_job_nor_fills_memory(jobrun):
    process = jobrun.start("--dir", jobrun.dir, jobrun.job(FLOOD))
    wait_until(lambda: (jobrun.dir / "status.json").exists() and jobrun.status()["state"] == "succeeded")
    peak = re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{jobrun.status()['pid']}/status").read_text())
    assert IS_SANITIZED or int(peak[1]) < 30_000
    jobrun.finish(process)
    skipped = int(re.search(r"(\d+) lines were left out", process.err)[1])
    assert process.out.count("\n") + skipped == 100_000
    assert (jobrun.dir / "rank0.log").stat().st_size == 100_000_000


def test_a_file_gets_every_line(jobrun):
    with open(jobrun.folder / "out", "wb") as out:
        jobrun.run(1, jobrun.job(FLOOD), stdout=out)
    assert (jobrun.folder / "out").stat().st_size == 100_000_000


def test_only_the_chosen_rank_reads_stdin(jobrun):
    process = jobrun.start("-n", 3, "--stdin", 1, jobrun.job("ctx:print(io.read())"), stdin=subprocess.PIPE)
    assert sorted(jobrun.finish(process, input="typed\n").out.splitlines()) == [
        "[rank 0] nil",
        "[rank 1] typed",
        "[rank 2] nil",
    ]


def test_a_job_runs_with_its_standard_descriptors_closed(jobrun):
    job = jobrun.job('print "logged"; ctx.comm:allreduce(tensor.ones { 100000 })')
    jobrun.run(2, job, wrapper=["sh", "-c", 'exec "$@" <&- >&- 2>&-', "sh"])
    assert jobrun.log(1) == "logged\n"
    assert jobrun.status()["state"] == "succeeded"
