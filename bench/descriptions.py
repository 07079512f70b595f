"""`jobrun show` beside Hydra; how its cost grows; and how soon it refuses what passes a limit."""

import json
import tempfile
from pathlib import Path

from measure import JOBRUN, PEER_PROGRAMS, PEERS, Command, compare, report, run
from oversized import OVERSIZED


def section(name: str, keys: int) -> str:
    values = ["1e-4", "text", "[7, 7]", "true", "${root}/data"]
    return f"{name}:\n" + "".join(f"  key{index}: {values[index % 5]}\n" for index in range(keys))


def against_hydra(folder: Path) -> None:
    files = [
        ("base", None, "root: /data\n" + section("train", 30) + section("data", 30)),
        ("model", "base", section("model", 30)),
        ("experiment", "model", "train:\n  key0: 3e-4\nout: ${root}/${model.key1}\n"),
    ]
    for tool in "jobrun", "hydra":
        (folder / tool).mkdir()
        for name, base, keys in files:
            link = f"extends: {base}.yaml\n" if tool == "jobrun" else f"defaults: [{base}, _self_]\n"
            (folder / tool / f"{name}.yaml").write_text((link if base else "") + keys)
    commands: dict[str, Command] = {
        "jobrun show": [JOBRUN, "show", "--json", "jobrun/experiment.yaml", "train.key5=2"],
        "Hydra": [PEERS / "python", PEER_PROGRAMS / "hydra_show.py", folder / "hydra", "train.key5=2"],
    }
    ours, theirs = compare(commands, 20, folder).values()
    if not json.loads(ours.output).items() >= json.loads(theirs.output).items():
        raise SystemExit("the two tools composed different descriptions")
    report("against Hydra", theirs.median / ours.median, 30)


def growth(folder: Path) -> None:
    commands: dict[str, Command] = {}
    for keys in 10_000, 100_000:
        (folder / f"base{keys}.yaml").write_text("root: /data\n" + section("all", keys))
        (folder / f"top{keys}.yaml").write_text(f"extends: base{keys}.yaml\n" + section("all", keys // 2))
        commands[f"{keys} keys"] = [JOBRUN, "show", f"top{keys}.yaml"]
    small, large = compare(commands, 5, folder).values()
    print(f"10 times the keys take {large.median / small.median:.1f} times as long")


def refusals(folder: Path) -> None:
    slowest = (0.0, "")
    for case, (name, make, _) in OVERSIZED.items():
        (folder / name).write_text(make())
        slowest = max(slowest, (run([JOBRUN, "show", name], folder, status=2)[0], case))
    print(f"the slowest of {len(OVERSIZED)} refusals: {slowest[0] * 1e3:.0f} ms ({slowest[1]})")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        for benchmark in against_hydra, growth, refusals:
            benchmark(Path(scratch))
