"""Composes a Hydra tree with `jobrun show` and with Hydra.

    bench/groups.py [CONFIG.yaml [OVERRIDE...]]

Without a project's own config, it writes a tree with the shape of a Lightning project's.
"""

import json
import sys
import tempfile
from pathlib import Path

from measure import JOBRUN, PEER_PROGRAMS, PEERS, Command, compare, report

GROUPS = ["data", "model", "callbacks", "logger", "trainer", "paths", "extras"]
CALLBACKS = ["checkpoint", "stopping", "summary", "progress"]
VALUES = ["1e-4", "text", "[64, 128]", "null", "True", "${paths.output}/part", "${oc.env:NOT_SET,none}", "${seed}"]
EXPERIMENT = """\
# @package _global_
defaults:
  - override /model: other
  - override /logger: other
seed: 12345
trainer: {key0: 10}
"""


def keys(count: int, indent: str = "") -> str:
    return "".join(f"{indent}# About this key.\n{indent}key{n}: {VALUES[n % len(VALUES)]}\n" for n in range(count))


def write_tree(folder: Path) -> Path:
    files = {f"{group}/{choice}": keys(10) for group in GROUPS for choice in ("default", "other")}
    files.update({f"callbacks/{name}": f"{name}:\n" + keys(10, "  ") for name in CALLBACKS})
    files["callbacks/default"] = f"defaults: [{', '.join(CALLBACKS)}, _self_]\ncheckpoint: {{key0: 1}}\n"
    files["paths/default"] = "output: ${hydra:runtime.output_dir}\nwork: ${hydra:runtime.cwd}\n"
    files["experiment/example"] = EXPERIMENT
    items = ["_self_", *(f"{group}: default" for group in GROUPS), "experiment: null", "optional local: default"]
    files["train"] = "defaults:\n" + "".join(f"  - {item}\n" for item in items) + "seed: null\n" + keys(5)
    for name, content in files.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / f"{name}.yaml").write_text(content)
    return folder / "train.yaml"


def against_hydra(folder: Path, config: Path, overrides: list[str]) -> None:
    output = folder / "output"
    commands: dict[str, Command] = {
        "jobrun show": [JOBRUN, "show", "--json", "--dialect", "hydra", "--dir", output, config, *overrides],
        "Hydra": [PEERS / "python", PEER_PROGRAMS / "hydra_tree.py", output, config, *overrides],
    }
    ours, theirs = compare(commands, 20, folder).values()
    if not json.loads(ours.output).items() >= json.loads(theirs.output).items():
        raise SystemExit("the two tools composed different descriptions")
    report("a tree of groups, against Hydra", theirs.median / ours.median, 20)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        if len(sys.argv) > 1:
            against_hydra(Path(scratch), Path(sys.argv[1]).resolve(), sys.argv[2:])
        else:
            against_hydra(Path(scratch), write_tree(Path(scratch)), ["experiment=example", "data=other"])
