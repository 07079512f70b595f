"""Unit tests of internal/report, written in Lua."""

from pathlib import Path


def test_module(jobrun):
    jobrun.unit_tests(Path(__file__).with_name("stderr_tail.lua"))
