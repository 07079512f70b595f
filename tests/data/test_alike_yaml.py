"""Reading many YAML documents that are much alike."""

from pathlib import Path


def test_module(jobrun):
    jobrun.unit_tests(Path(__file__).with_name("alike_yaml.lua"))
