"""Reads what a run has recorded."""

import json


def mllog(path):
    lines = path.read_bytes().decode("ascii").splitlines()
    assert all(line.startswith(":::MLLOG {") and line.count(":::MLLOG") == 1 for line in lines)
    return [json.loads(line[9:]) for line in lines]


def state(jobrun, **options):
    return json.loads(jobrun("status", "--json", jobrun.dir, **options).out)["state"]
