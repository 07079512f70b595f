"""How the lines of metrics.jsonl that tell something new are found."""

from pathlib import Path


def test_module(jobrun):
    jobrun.unit_tests(Path(__file__).with_name("line_shapes.lua"))
