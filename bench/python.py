"""Python on a rank: the cost of a call in each direction, memory, and the time to a first step beside torchrun."""

import shutil
import statistics
import tempfile
import time
from pathlib import Path

from measure import JOBRUN, PEER_PROGRAMS, PEERS, ROOT, Command, Timing, report, report_limit, run

ROUNDS = 5
LAUNCH = [JOBRUN, "-q", "--python", PEERS / "python"]
CALLS = ROOT / "bench/jobs/python_calls.lua"


def figure(folder: Path, ranks: int, *overrides: str) -> float:
    # A million calls take minutes on a busy machine.
    return float(run([*LAUNCH, "-n", ranks, CALLS, *overrides], folder, patience=900)[1])


def measure_calls(folder: Path) -> None:
    for what, measure, limit in [
        ("a call from Lua into Python and back", "call", 100),
        ("should_stop from Python", "should_stop", 250),
        ("log_metrics from Python", "log_metrics", 250),
    ]:
        median = statistics.median(figure(folder, 2, f"measure={measure}") for _ in range(ROUNDS))
        report_limit(f"{what}, 2 ranks", median, limit, "us")


def measure_memory(folder: Path) -> None:
    growth = figure(folder, 1, "measure=growth", "calls=1000000")
    report_limit("memory's growth over a million dropped handles", growth, 5, "MB")


def compare_first_steps(folder: Path) -> None:
    (folder / "networks").mkdir()
    script = shutil.copy(PEER_PROGRAMS / "first_step.py", folder / "networks")
    (folder / "job.yaml").write_text("network: first_step\nlaunch: {device: cpu}\n")
    commands: dict[str, Command] = {
        "jobrun": [*LAUNCH, "-n", 2, "job.yaml"],
        "torchrun": [PEERS / "torchrun", "--standalone", "--nproc-per-node", 2, script],
    }
    print("from the command to the end of the first step, 2 ranks")
    timings = {name: Timing() for name in commands}
    # They take turns, and the first round only warms the caches.
    for turn in range(ROUNDS + 1):
        for name, command in commands.items():
            began = time.time()
            # Gloo prints lines of its own before it.
            stepped = float(run(command, folder)[1].splitlines()[-1])
            if turn > 0:
                timings[name].seconds.append(stepped - began)
    for name, timing in timings.items():
        print(f"{name:32}{timing}")
    report("against torchrun", timings["torchrun"].median / timings["jobrun"].median, 1)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        for part in measure_calls, measure_memory, compare_first_steps:
            part(Path(scratch))
