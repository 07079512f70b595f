"""How the supervisor's costs grow with the job. With another build's path in BEFORE, also the launch beside that one's."""

import json
import os
import statistics
import tempfile
from pathlib import Path

from measure import JOBRUN, ROOT, compare, report_limit, run

BARRIER = "return { hooks = { run = function(ctx) ctx.comm:barrier() end } }"


def measure_coordinator(folder: Path) -> None:
    costs: dict[int, list[dict[str, dict[str, float]]]] = {512: [], 4096: []}
    for _ in range(9):
        for nodes, rounds in costs.items():
            command = [JOBRUN, "-q", "-n", 1, ROOT / "bench/jobs/coordinator.lua", f"nodes={nodes}"]
            rounds.append(json.loads(run(command, folder)[1]))
    for phase in "start", "failure", "hang":
        for figure in "seconds", "kib":
            small, large = (statistics.median(cost[phase][figure] for cost in rounds) for rounds in costs.values())
            report_limit(
                f"{phase}, {figure}: {small:.4g} at 512 nodes, {large:.4g} at 4096", large / small, 12, "times"
            )


def measure_ranks(folder: Path) -> None:
    core = min(os.sched_getaffinity(0))
    commands = {f"{ranks} ranks": ["taskset", "-c", core, JOBRUN, "-n", ranks, "job.lua"] for ranks in (256, 1024)}
    small, large = (timing.median for timing in compare(commands, 7, folder).values())
    report_limit("1024 ranks on one core, against 256", large / small, 5, "times")


def compare_with_earlier(folder: Path) -> None:
    for name, words in {"a barrier": ["-n", 2, "job.lua"], "exec": ["exec", "-n", 2, "true"]}.items():
        commands = {f"{name}, before": [os.environ["BEFORE"], *words], f"{name}, now": [JOBRUN, *words]}
        before, now = (timing.median for timing in compare(commands, 300, folder).values())
        print(f"{name}: {now / before:.2f} times as long as before")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        (Path(scratch) / "job.lua").write_text(BARRIER)
        measure_coordinator(Path(scratch))
        measure_ranks(Path(scratch))
        if "BEFORE" in os.environ:
            compare_with_earlier(Path(scratch))
