"""Every collective on one node, beside three MPIs and gloo. Arguments narrow it: `2 allreduce`."""

import os
import random
import statistics
import sys
import tempfile
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path

import launchers
import plot
from measure import ROOT, Command, report, run

KIB, MIB = 1 << 10, 1 << 20
SIZES = [8, 64, KIB, 4 * KIB, 16 * KIB, 64 * KIB, 256 * KIB, MIB, 4 * MIB, 16 * MIB, 128 * MIB]
SHARED_OUT = ["allgather", "reduce_scatter", "alltoall", "gather", "scatter"]
NAMES = ["allreduce", "broadcast", "reduce", *SHARED_OUT, "send", "sendrecv", "barrier"]
# For the geometric mean: the least size that counts, and the targets at 2 ranks and at more.
MEAN_TARGETS = {
    "allreduce": (0, 3, 3.5),
    "broadcast": (KIB, 1.5, 1.5),
    "send": (KIB, 1.5, 1.5),
    "sendrecv": (KIB, 1.5, 1.5),
    "allgather": (0, 1.25, 1.25),
    "alltoall": (0, 1.25, 1.25),
}
ROUNDS = 7

# Seconds by program and case, one for each round.
Samples = dict[str, dict[str, list[float]]]


def sizes_of(name: str, ranks: int) -> list[int]:
    if name == "barrier":
        return [0]
    is_shared_out = name in SHARED_OUT
    return [
        size for size in SIZES if (size < 128 * MIB or name == "allreduce") and (size >= 4 * ranks or not is_shared_out)
    ]


def sample(commands: Mapping[str, Command], cases: list[str], folder: Path, rounds: int = ROUNDS) -> Samples:
    samples: Samples = {program: defaultdict(list) for program in commands}
    for turn in range(rounds):
        # In a new order each time: a host places virtual cores by what they did just before.
        for program, command in random.Random(turn).sample(list(commands.items()), len(commands)):
            for words in map(str.split, run([*command, *cases], folder)[1].splitlines()):
                if words and words[0] in cases:
                    samples[program][words[0]].append(float(words[1]))
    return samples


def table(samples: Samples, cases: list[str]) -> list[float]:
    """Prints medians and half-ranges, and returns the best peer's time over the first program's."""
    print(f"{'microseconds':26}" + "".join(f"{program:>19}" for program in samples))
    ratios = []
    for case in cases:
        rounds = [by_case[case] for by_case in samples.values()]
        medians = [statistics.median(seconds) for seconds in rounds]
        ratios.append(min(medians[1:]) / medians[0])
        cells = (f"{mid * 1e6:13.2f} ±{(max(all) - min(all)) / 2 / mid:4.0%}" for mid, all in zip(medians, rounds))
        print(f"{case:26}{''.join(cells)}{ratios[-1]:8.2f}x")
    return ratios


def compare_collective(name: str, ranks: int, samples: Samples) -> None:
    sizes = sizes_of(name, ranks)
    ratios = table(samples, [f"{name}:{size}" for size in sizes])
    label, by_size = f"{name}, {ranks} ranks", dict(zip(sizes, ratios))
    least, *targets = MEAN_TARGETS.get(name, (0, 1, 1))
    mean = statistics.geometric_mean(by_size[size] for size in sizes if size >= least)
    report(f"{label}, geometric mean from {least} B", mean, targets[ranks > 2])
    if name != "barrier":
        report(f"{label}, worst above 1 KiB", min(by_size[size] for size in sizes if size > KIB), 0.9)
        report(f"{label}, at {sizes[0]} B", ratios[0], 0.4)


def compare_dtypes(command: Command, ranks: int, folder: Path) -> None:
    dtypes, sizes = ["float32", "float16", "bfloat16"], [64 * KIB, MIB, 16 * MIB, 128 * MIB]
    ours = sample(
        {"jobrun": command}, [f"allreduce_unread:{size}:{dtype}" for size in sizes for dtype in dtypes], folder
    )["jobrun"]
    for dtype in dtypes[1:]:
        for size in sizes:
            full, half = (statistics.median(ours[f"allreduce_unread:{size}:{each}"]) for each in ("float32", dtype))
            report(f"{dtype} against float32, {size} bytes, {ranks} ranks", full / half, 0.8)


def compare_with_memory(command: Command, ranks: int, folder: Path) -> None:
    size = SIZES[-1]
    ours = sample({"jobrun": command}, [f"copy:{size}", f"allreduce:{size}"], folder)["jobrun"]
    for case, seconds in ours.items():
        # Each rank passes over its bytes four times: the refill, a read and a write, and the sum.
        print(f"{case}, {ranks} ranks: {4 * size * ranks / statistics.median(seconds) / 1e9:.1f} GB/s through memory")


def main(words: list[str], folder: Path) -> None:
    launchers.build_programs(folder)
    names, curves = [name for name in NAMES if name in words] or NAMES, {}
    for ranks in [int(word) for word in words if word.isdigit()] or [2, 8]:
        commands = launchers.with_collectives(ranks, folder)
        cases = {name: [f"{name}:{size}" for size in sizes_of(name, ranks)] for name in names}
        gloo = {"gloo": commands.pop("gloo")}
        for name in names:
            # gloo is slow to start, and MPICH never yields a shared core: neither is then the best.
            slow = gloo if name == "allreduce" else {}
            turns = dict(commands)
            if ranks > len(os.sched_getaffinity(0)):
                mpich = {"MPICH": turns.pop("MPICH")}
                slow = slow and slow | mpich
            samples = sample(turns, cases[name], folder) | sample(slow, cases[name], folder, 1)
            compare_collective(name, ranks, samples)
            if name == "allreduce":
                compare_dtypes(commands["jobrun"], ranks, folder)
                compare_with_memory(commands["jobrun"], ranks, folder)
                curves[f"allreduce, {ranks} ranks"] = {
                    program: [(size, statistics.median(by_case[f"allreduce:{size}"])) for size in SIZES]
                    for program, by_case in samples.items()
                }
    if not words:
        (ROOT / "build/allreduce.svg").write_text(plot.draw(curves))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(sys.argv[1:], Path(scratch))
