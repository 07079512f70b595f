"""Run directories written by hand, for tests that only read them."""

import json

import yaml


def store(jobrun, name, settings=None, metrics=(), **status):
    """`metrics` is one record, a list of them, or the file's text."""
    fields = {"format": 1, "state": "succeeded", "attempts": 1, "dir": str(jobrun.folder / name), **status}
    jobrun.write(f"{name}/status.json", json.dumps(fields))
    description = yaml.safe_dump({"name": "job", **(settings or {})}, sort_keys=False)
    jobrun.write(f"{name}/config.yaml", "# jobrun run, format 1\n" + description)
    if isinstance(metrics, dict):
        metrics = [metrics]
    if not isinstance(metrics, str):
        metrics = "".join(json.dumps(record) + "\n" for record in metrics)
    if metrics:
        jobrun.write(f"{name}/metrics.jsonl", metrics.encode())
    return jobrun.folder / name
