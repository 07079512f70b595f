"""`jobrun bench`."""

import json

import pytest
from cluster import run_nodes


@pytest.mark.parametrize("counts, dtype", [([1], "float32"), ([3], "bfloat16"), ([2, 1], "int8")])
def test_bench_verifies_every_collective(jobrun, counts, dtype):
    words = ["--json", "seconds=0", "max_bytes=100000", "factor=32", f"dtype={dtype}"]
    rows = json.loads(run_nodes(jobrun, counts, *words, command=["bench"])[0].out)["results"]
    assert len({row["collective"] for row in rows}) == 10
    assert all(row["wrong"] == 0 and row["time_us"] > 0 for row in rows)
    assert not list(jobrun.folder.iterdir())
