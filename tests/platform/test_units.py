"""Unit tests of internal/platform, written in Lua."""

from pathlib import Path

import pytest


@pytest.mark.parametrize("name", ["address.lua", "slurm.lua"])
def test_module(jobrun, name):
    jobrun.unit_tests(Path(__file__).with_name(name))
