"""Saving and loading 1 GB, beside the safetensors package. Each copies on one thread."""

import tempfile
from pathlib import Path

from measure import JOBRUN, PEER_PROGRAMS, PEERS, ROOT, Timing, report, run


def main(folder: Path) -> None:
    commands = {
        "jobrun": [JOBRUN, ROOT / "bench/jobs/checkpoint.lua"],
        "safetensors": [PEERS / "python", PEER_PROGRAMS / "checkpoint.py"],
    }
    timings = {action: {name: Timing() for name in commands} for action in ("save", "load")}
    for _ in range(5):
        for name, command in commands.items():
            for action, seconds in zip(timings, run(command, folder)[1].split()):
                timings[action][name].seconds.append(float(seconds))
    for action, by_name in timings.items():
        for name, timing in by_name.items():
            print(f"{action + ', ' + name:32}{timing}")
        report(f"{action} against safetensors", by_name["safetensors"].median / by_name["jobrun"].median, 1)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
