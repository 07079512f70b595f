"""Times whole commands side by side."""

import statistics
import subprocess
import threading
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from subprocess import DEVNULL, PIPE

ROOT = Path(__file__).resolve().parent.parent
JOBRUN = ROOT / "build/jobrun"
PEERS = ROOT / ".tools/peers/bin"
PEER_PROGRAMS = ROOT / "bench/peers"
PATIENCE = 180

Command = Sequence[object]


@dataclass
class Timing:
    seconds: list[float] = field(default_factory=list)
    output: str = ""

    @property
    def median(self) -> float:
        return statistics.median(self.seconds)

    def __str__(self) -> str:
        return f"{self.median * 1e3:9.1f} ms ({min(self.seconds) * 1e3:.1f} to {max(self.seconds) * 1e3:.1f})"


def run(command: Command, folder: Path, status: int = 0, patience: float = PATIENCE) -> tuple[float, str]:
    words = [str(word) for word in command]
    began = time.perf_counter()
    process = subprocess.Popen(words, cwd=folder, stdin=DEVNULL, stdout=PIPE, stderr=PIPE, text=True)
    # Not communicate's own time-out, which polls, and would round short times up.
    watchdog = threading.Timer(patience, process.terminate)
    watchdog.start()
    out, err = process.communicate()
    seconds = time.perf_counter() - began
    watchdog.cancel()
    if process.returncode != status:
        raise SystemExit(f"{' '.join(words)} ended with {process.returncode}:\n{err}")
    return seconds, out


def compare(commands: Mapping[str, Command], rounds: int, folder: Path) -> dict[str, Timing]:
    """Takes turns, so that a noisy machine is noisy for all. The first round only warms the caches."""
    timings = {name: Timing() for name in commands}
    for turn in range(rounds + 1):
        for name, command in commands.items():
            seconds, timings[name].output = run(command, folder)
            if turn > 0:
                timings[name].seconds.append(seconds)
    for name, timing in timings.items():
        print(f"{name:32}{timing}", flush=True)
    return timings


def report(what: str, ratio: float, target: float) -> None:
    print(f"{what}: {ratio:.2f}x (target {target:g}x{'' if ratio >= target else ', MISSED'})", flush=True)


def report_limit(what: str, value: float, limit: float, unit: str) -> None:
    print(f"{what}: {value:.2f} {unit} (target under {limit:g}{'' if value < limit else ', MISSED'})", flush=True)


def start(command: Command, folder: Path) -> "subprocess.Popen[str]":
    return subprocess.Popen(
        [str(word) for word in command], cwd=folder, stdin=DEVNULL, stdout=PIPE, stderr=DEVNULL, text=True
    )


def read_lines(process: "subprocess.Popen[str]", count: int) -> list[str]:
    assert process.stdout
    return [process.stdout.readline() for _ in range(count)]


def family(pid: int) -> list[int]:
    """It, and then its descendants."""
    children = [child for task in Path(f"/proc/{pid}/task").glob("*/children") for child in task.read_text().split()]
    return [pid, *(member for child in children for member in family(int(child)))]
