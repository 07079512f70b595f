"""`jobrun compare` on 1,000 runs, beside a plain reader in Python."""

import json
import random
import resource
import statistics
import tempfile
from pathlib import Path

from measure import JOBRUN, PEER_PROGRAMS, PEERS, Command, report_limit, run

RUNS, RUNS_IN_A_SWEEP, STEPS, ROUNDS = 1000, 100, 1000, 3


def description() -> str:
    """A trainer's, of 100 keys. The values that are 101 to 105 become each run's own."""
    values = ["1e-4", "cosine", "[7, 7]", "true", "/data/imagenet/train", "256"]
    searched = {"model": "depth: 101", "optim": "lr: 102\n  decay: 103", "data": "batch: 104", "train": "warmup: 105"}
    sections = [
        f"{name}:\n  {own}\n" + "".join(f"  {name}_key{index}: {values[index % 6]}\n" for index in range(24))
        for name, own in searched.items()
    ]
    return "command: [echo, train.py]\nout: ${run:dir}/checkpoints\n" + "".join(sections)


def training_log(chance: random.Random) -> str:
    lines = []
    for step in range(1, STEPS + 1):
        loss = 2 / step**0.3 + chance.random() / 10
        lines.append({"step": step, "loss": loss, "lr": 1e-3 * (1 - step / STEPS), "grad_norm": chance.random()})
        if step % 50 == 0:
            lines.append({"step": step, "val_loss": loss + 0.1, "val_accuracy": 1 - loss / 3})
    return "".join(json.dumps(line) + "\n" for line in lines)


def make_runs(folder: Path) -> None:
    """Copies of a real run, as a random search would leave them: no two descriptions are the same."""
    (folder / "job.yaml").write_text(description())
    run([JOBRUN, "--dir", "model", "job.yaml"], folder)
    model, chance = (folder / "model").resolve(), random.Random(1)
    logs = [training_log(chance) for _ in range(10)]
    for number in range(RUNS):
        target = folder.resolve() / f"runs/job/sweep{number // RUNS_IN_A_SWEEP}/{number:04d}"
        target.mkdir(parents=True)
        own = [chance.randint(2, 48), chance.uniform(1e-4, 1e-2), chance.random(), 2 ** chance.randint(4, 9), number]
        for source in model.iterdir():
            content = source.read_text().replace(str(model), str(target))
            for mark, value in enumerate(own, 101):
                content = content.replace(f": {mark}\n", f": {value}\n")
            (target / source.name).write_text(content)
        last = json.dumps({"step": STEPS, "val_loss": chance.random(), "val_accuracy": chance.random()})
        (target / "metrics.jsonl").write_text(f"{chance.choice(logs)}{last}\n")


def cpu_seconds() -> float:
    used = resource.getrusage(resource.RUSAGE_CHILDREN)
    return used.ru_utime + used.ru_stime


def main(folder: Path) -> None:
    make_runs(folder)
    ours = [JOBRUN, "compare", "--min", "val_loss", "runs"]
    on_a_terminal = ["script", "--quiet", "--return", "--command", " ".join(map(str, ours)), "/dev/null"]
    commands: dict[str, Command] = {
        "jobrun compare --json": [*ours, "--json"],
        "jobrun compare --csv": [*ours, "--csv"],
        "jobrun compare": ours,
        "jobrun compare, with curves": on_a_terminal,
        "Python": [PEERS / "python", PEER_PROGRAMS / "compare_runs.py", "val_loss", "runs"],
    }
    walls: dict[str, list[float]] = {name: [] for name in commands}
    cpus: dict[str, list[float]] = {name: [] for name in commands}
    outputs = {}
    for _ in range(ROUNDS):
        for name, command in commands.items():
            before = cpu_seconds()
            seconds, outputs[name] = run(command, folder)
            walls[name].append(seconds)
            cpus[name].append(cpu_seconds() - before)
    wall, cpu = ({name: statistics.median(times[name]) for name in commands} for times in (walls, cpus))
    for name in commands:
        print(f"{name:32}{wall[name]:7.2f} s, {cpu[name]:.2f} s of CPU")
    ranked, expected = (
        [(entry["dir"], entry["metrics"], entry["settings"]["optim.lr"]) for entry in json.loads(outputs[name])]
        for name in ("jobrun compare --json", "Python")
    )
    if ranked != expected or len(ranked) != RUNS:
        raise SystemExit("the two readers disagree")
    print(f"against Python, by CPU time: {cpu['Python'] / cpu['jobrun compare --json']:.1f}x")
    report_limit(f"{RUNS} runs", wall["jobrun compare"], 1, "s")
    report_limit(f"{RUNS} runs, with curves", wall["jobrun compare, with curves"], 1, "s")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
