"""What a user would write in place of `jobrun compare --json --min METRIC FOLDER`."""

import json
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import yaml


def flattened(tree: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in tree.items():
        if isinstance(value, dict):
            yield from flattened(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value


def read(folder: Path) -> dict[str, Any]:
    metrics = {}
    with (folder / "metrics.jsonl").open() as lines:
        for line in lines:
            metrics.update(json.loads(line))
    return {
        "dir": str(folder),
        "state": json.loads((folder / "status.json").read_text())["state"],
        "settings": dict(flattened(yaml.load((folder / "config.yaml").read_text(), yaml.CSafeLoader))),
        "metrics": metrics,
    }


def main(metric: str, folder: str) -> None:
    runs = [read(path.parent) for path in sorted(Path(folder).rglob("status.json"))]
    first = runs[0]["settings"]
    differing = [key for key in first if any(run["settings"].get(key) != first[key] for run in runs)]
    for run in runs:
        run["settings"] = {key: run["settings"].get(key) for key in differing}
    print(json.dumps(sorted(runs, key=lambda run: run["metrics"][metric]), indent=2))


if __name__ == "__main__":
    main(*sys.argv[1:])
