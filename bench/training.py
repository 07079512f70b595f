"""The example's whole command, beside the same network under torchrun with DDP and gloo."""

import tempfile
from pathlib import Path

from measure import JOBRUN, PEER_PROGRAMS, PEERS, ROOT, Command, compare, report


def main(folder: Path) -> None:
    config = ROOT / "configs/fashion_mnist.lua"
    commands: dict[str, Command] = {
        "jobrun, 2 ranks": [JOBRUN, "-n", 2, config],
        "jobrun, 1 rank on 1 thread": [JOBRUN, "-n", 1, "--env", "OPENBLAS_NUM_THREADS=1", config],
        "jobrun, 1 rank": [JOBRUN, "-n", 1, config],
        "torchrun, 2 ranks": [
            PEERS / "torchrun",
            "--standalone",
            "--nproc-per-node",
            2,
            PEER_PROGRAMS / "patchnet_ddp.py",
        ],
    }
    timings = compare(commands, 5, folder)
    for name, timing in timings.items():
        print(f"{name:32}{timing.output.splitlines()[-1].split(';')[0]}")
    ours = timings["jobrun, 2 ranks"].median
    report("against torchrun", timings["torchrun, 2 ranks"].median / ours, 4)
    report("2 ranks against 1", timings["jobrun, 1 rank"].median / ours, 1.6)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
