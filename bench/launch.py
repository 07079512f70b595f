"""Starting jobs, beside the MPIs and torchrun; and what a job costs while it waits or writes."""

import re
import shutil
import tempfile
import time
from pathlib import Path

import launchers
from measure import JOBRUN, compare, family, read_lines, report, report_limit, run, start

WAITING = """return { hooks = { run = function(ctx)
  ctx.comm:allreduce(require("jobrun.tensor").ones { 1 })
  print "ready"
  if ctx.is_main then ctx:sleep(1000) end
  ctx.comm:barrier()
end } }"""


def figure(pid: int, file: str, name: str) -> int:
    return sum(map(int, re.findall(rf"^{name}:\s*(\d+)", Path(f"/proc/{pid}/{file}").read_text(), re.MULTILINE)))


def seconds_run(pid: int) -> float:
    return int(Path(f"/proc/{pid}/schedstat").read_text().split()[0]) / 1e9


def compare_launches(folder: Path) -> None:
    for ranks, target in (2, 15), (8, 35):
        print(f"launch, init, one allreduce and exit, {ranks} ranks")
        commands = launchers.with_collectives(ranks, folder)
        compare({"jobrun, in a git checkout": commands["jobrun"]}, 5, folder)
        commands["jobrun"] = [JOBRUN, "-q", "-n", ranks, shutil.copy(launchers.JOB, folder)]
        compare({"gloo": commands.pop("gloo")}, 2, folder)
        ours, *peers = (timing.median for timing in compare(commands, 15, folder).values())
        report("against the best MPI", min(peers) / ours, target)
    print("a trivial program on 8 ranks")
    commands = {name: [*command, "true"] for name, command in launchers.bare(8).items()}
    torchrun = compare({"torchrun": commands["torchrun"]}, 3, folder)["torchrun"]
    timings = compare({name: commands[name] for name in ("jobrun", "MPICH")}, 50, folder)
    report("against torchrun", torchrun.median / timings["jobrun"].median, 100)
    report("against MPICH", timings["MPICH"].median / timings["jobrun"].median, 1.1)


def measure_scaling(folder: Path) -> None:
    sizes = [16, 64, 256]
    timings = compare(
        {f"{ranks} ranks": launchers.with_collectives(ranks, folder)["jobrun"] for ranks in sizes}, 9, folder
    )
    for ranks, timing in zip(sizes, timings.values()):
        job = start([JOBRUN, "-n", ranks, "waiting.lua"], folder)
        read_lines(job, 1)
        kib = sum(figure(pid, "smaps_rollup", "Pss") for pid in family(job.pid))
        job.terminate()
        job.wait()
        print(f"{ranks} ranks: {timing.median * 1e3 / ranks:.2f} ms and {kib / ranks:.0f} KiB (PSS) a rank")


def measure_waiting(folder: Path) -> None:
    job = start([JOBRUN, "-n", 2, "waiting.lua"], folder)
    read_lines(job, 1)
    _, supervisor, _, rank = family(job.pid)
    before = seconds_run(rank)
    time.sleep(1)
    report_limit("a waiting rank's share of a core", 100 * (seconds_run(rank) - before), 2, "%")
    report_limit("its resident memory", figure(rank, "status", "VmRSS") * 1024 / 1e6, 5, "MB")
    job.terminate()
    job.wait()

    job = start([JOBRUN, "exec", "-n", 8, "sleep", 1000], folder)
    time.sleep(0.5)
    supervisor = family(job.pid)[1]
    before = figure(supervisor, "status", "voluntary_ctxt_switches")
    time.sleep(2)
    print("an idle supervisor's wake-ups in 2 s:", figure(supervisor, "status", "voluntary_ctxt_switches") - before)
    report_limit("its resident memory", figure(supervisor, "status", "VmRSS") * 1024 / 1e6, 5, "MB")
    job.terminate()
    job.wait()


def measure_output(folder: Path) -> None:
    writer = f"yes {'x' * 79} | head -c 200000000"
    seconds = run(["sh", "-c", f"'{JOBRUN}' exec -n 2 sh -c '{writer}' >/dev/null"], folder)[0]
    report("output in lines of 80 bytes, over 200 MB/s", 400 / seconds / 200, 1)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        (Path(scratch) / "waiting.lua").write_text(WAITING)
        for part in launchers.build_programs, compare_launches, measure_scaling, measure_waiting, measure_output:
            part(Path(scratch))
