"""Unit tests of internal/report, written in Lua."""

from pathlib import Path

import pytest


@pytest.mark.parametrize("name", ["stderr_tail.lua", "torch_waits.lua"])
def test_module(jobrun, name):
    jobrun.unit_tests(Path(__file__).with_name(name))
