"""Sweeps: how busy the slots stay, jobrun's own cost for each run, and PyTorch runs beside torchrun.

usage: sweeps.py [slots] [cost] [pytorch]
"""

import random
import resource
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from measure import JOBRUN, PEER_PROGRAMS, PEERS, report, report_limit, run

SLOTS = 8
RATES = [0.001 * number for number in range(1, 13)]


def measure_slots(folder: Path) -> None:
    """A slot is busy from a program's first instruction to its last."""
    lengths = random.Random(1)
    seconds = [round(lengths.uniform(0.5, 3.5), 3) for _ in range(6 * SLOTS)]
    script = 'began=$EPOCHREALTIME; sleep "$0"; echo "$began $EPOCHREALTIME" >> spans'
    flags = ["-q", "--device", "cpu", "--parallel", SLOTS, "--sweep", f"seconds={seconds}"]
    run([JOBRUN, "exec", *flags, "--env", "LC_ALL=C", "bash", "-c", script, "${seconds}"], folder)
    spans = [[float(word) for word in line.split()] for line in (folder / "spans").read_text().splitlines()]
    first, last = min(began for began, _ in spans), max(began for began, _ in spans)
    busy = sum(min(ended, last) - began for began, ended in spans) / (SLOTS * (last - first))
    report_limit(f"{SLOTS} slots idle while any of {len(spans)} runs waits", 100 * (1 - busy), 5, "%")


def processor_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def measure_cost(folder: Path) -> None:
    costs = {}
    for count in 300, 3000:
        before = processor_seconds()
        seconds, _ = run([JOBRUN, "exec", "-q", "--sweep", f"n={list(range(count))}", "true", "${n}"], folder)
        costs[count] = (processor_seconds() - before) / count
        print(f"{count:5} runs, each: {seconds / count * 1e3:.2f} ms, {costs[count] * 1e3:.2f} ms of processor time")
    report_limit("processor time for a run among 3,000, against one among 300", costs[3000] / costs[300], 1.25, "x")


def compare_with_torchrun(folder: Path) -> None:
    script = PEER_PROGRAMS / "sweep_train.py"

    def under_torchrun(rate: float) -> None:
        run([PEERS / "torchrun", "--standalone", script, rate], folder)

    # It only warms the caches.
    under_torchrun(RATES[0])
    began = time.perf_counter()
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(under_torchrun, RATES))
    theirs = time.perf_counter() - began
    flags = ["--python", PEERS / "python", "--device", "cpu", "--preload", "torch", "--parallel", "auto"]
    ours, _ = run([JOBRUN, "exec", "-q", *flags, "--sweep", f"lr={RATES}", script, "${lr}"], folder)
    print(f"{len(RATES)} PyTorch runs: jobrun {ours:.1f} s; torchrun, two at a time, {theirs:.1f} s")
    report("against torchrun", theirs / ours, 5)


PARTS = {"slots": measure_slots, "cost": measure_cost, "pytorch": compare_with_torchrun}

if __name__ == "__main__":
    for name in sys.argv[1:] or PARTS:
        with tempfile.TemporaryDirectory() as scratch:
            PARTS[name](Path(scratch))
