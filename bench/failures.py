"""How soon a job is over after a rank is killed, and how soon it has started again."""

import os
import signal
import statistics
import tempfile
import time
from pathlib import Path

import launchers
from measure import JOBRUN, Command, Timing, family, read_lines, report, report_limit, run, start

RANKS = 4
FAILING = """return { hooks = {
  setup = function(ctx) print(ctx:clock()) end,
  run = function(ctx)
    if ctx.attempt == 0 and ctx.is_main then print(ctx:clock()); %s end
    ctx.comm:barrier()
  end,
} }"""


def is_running(pid: int) -> bool:
    try:
        return ") Z " not in Path(f"/proc/{pid}/stat").read_text()
    except OSError:
        return False


def time_ending(launcher: Command, folder: Path) -> float:
    job = start([*launcher, "sh", "rank.sh"], folder)
    pids = [int(line.split()[-1]) for line in read_lines(job, RANKS)]
    time.sleep(0.2)
    everyone, began = family(job.pid), time.perf_counter()
    os.kill(pids[1], signal.SIGKILL)
    job.communicate()
    while any(map(is_running, everyone)):
        time.sleep(0.0002)
    return time.perf_counter() - began


def main(folder: Path) -> None:
    (folder / "rank.sh").write_text("echo $$; exec sleep 1000")
    commands = launchers.bare(RANKS)
    timings = {name: Timing() for name in commands}
    for _ in range(7):
        for name, command in commands.items():
            timings[name].seconds.append(time_ending(command, folder))
    for name, timing in timings.items():
        print(f"{name:32}{timing}")
    ours, *peers = (timing.median for timing in timings.values())
    report_limit("from a rank's SIGKILL until all is gone", ours * 1e3, 50, "ms")
    report("against the best peer", min(peers) / ours, 5)

    for name, failure in ("an exit", "os.exit(3)"), ("a Lua error", "error 'x'"):
        (folder / "failing.lua").write_text(FAILING % failure)
        clocks = [run([JOBRUN, "-n", RANKS, "--max-restarts", 1, "failing.lua"], folder)[1].split() for _ in range(7)]
        seconds = statistics.median(float(again) - float(failed) for _, failed, again in clocks)
        report_limit(f"from {name} to the next attempt's first hook", seconds * 1e3, 100, "ms")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
