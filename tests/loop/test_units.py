"""Unit tests of internal/loop, written in Lua."""

from pathlib import Path


def test_module(jobrun):
    jobrun.unit_tests(Path(__file__).with_name("timers.lua"))
