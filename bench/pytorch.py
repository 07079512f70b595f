"""An unmodified DDP script beside torchrun: warm starts, restarts, memory, and what looking into it costs."""

import re
import statistics
import tempfile
import time
from pathlib import Path

from measure import JOBRUN, PEER_PROGRAMS, PEERS, Command, Timing, family, read_lines, report, report_limit, run, start

ROUNDS, LOOP_ROUNDS, RANKS = 3, 7, 8
SCRIPT = PEER_PROGRAMS / "ddp_steps.py"
TORCHRUN = [PEERS / "torchrun", "--standalone", "--nproc-per-node", RANKS, SCRIPT]


def warm(ranks: int, *flags: object) -> Command:
    own = ["-q", "--python", PEERS / "python", "--preload", "torch", "--nproc-per-node", ranks]
    return [JOBRUN, "exec", *own, *flags, SCRIPT]


def noted(output: str, what: str) -> float:
    return float(re.findall(rf"{what} ([\d.]+)", output)[-1])


def compare_starts(folder: Path) -> None:
    timings = {name: Timing() for name in ("jobrun", "torchrun", "restart, 8 ranks", "restart, 2 ranks")}
    run([*warm(1), "exit"], folder)
    for _ in range(ROUNDS):
        for name, command in ("jobrun", warm(RANKS)), ("torchrun", TORCHRUN):
            began = time.time()
            timings[name].seconds.append(noted(run([*command, "exit"], folder)[1], "stepped") - began)
        for ranks in RANKS, 2:
            output = run([*warm(ranks, "--max-restarts", 1), "crash"], folder)[1]
            timings[f"restart, {ranks} ranks"].seconds.append(noted(output, "stepped") - noted(output, "crashed"))
    for name, timing in timings.items():
        print(f"{name:32}{timing}")
    peer = timings["torchrun"].median
    report("to the first step, against torchrun", peer / timings["jobrun"].median, 4)
    report("from a crash to the next first step, against that", peer / timings["restart, 8 ranks"].median, 25)
    report_limit("the same at 2 ranks", timings["restart, 2 ranks"].median, 0.5, "s")


def idle_megabytes(command: Command, folder: Path) -> float:
    """The launcher's own processes count."""
    with start([*command, "idle"], folder) as process:
        while "stepped" not in (read_lines(process, 1)[0] or "stepped"):
            pass
        time.sleep(2)
        rollups = [Path(f"/proc/{pid}/smaps_rollup").read_text() for pid in family(process.pid)]
        process.terminate()
    return sum(int(re.findall(r"\nPss:\s+(\d+)", rollup)[0]) for rollup in rollups) * 1024 / 1e6


def compare_memory(folder: Path) -> None:
    own, peer = idle_megabytes(warm(RANKS), folder), idle_megabytes(TORCHRUN, folder)
    report(f"PSS of {RANKS} idle ranks, torchrun's {peer:.0f} MB over {own:.0f} MB", peer / own, 2)


def measure_inspection(folder: Path) -> None:
    costs: dict[str, list[float]] = {"loop": [], "cpu": []}
    for turn in range(LOOP_ROUNDS):
        order = ["true", "false"] if turn % 2 else ["false", "true"]
        outputs = {value: run([*warm(2, f"--inspect={value}"), "loop"], folder)[1] for value in order}
        for what, values in costs.items():
            values.append(100 * (noted(outputs["true"], what) / noted(outputs["false"], what) - 1))
    for what, values in costs.items():
        spread = f"{min(values):.1f} to {max(values):.1f}"
        report_limit(f"what inspect adds to a loop's {what} time ({spread})", statistics.median(values), 1, "%")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        for part in compare_starts, compare_memory, measure_inspection:
            part(Path(scratch))
