"""Unit tests of internal/data, written in Lua."""

from pathlib import Path

import pytest


@pytest.mark.parametrize("name", ["keypath.lua", "scalar.lua", "values.lua"])
def test_module(jobrun, name):
    jobrun.unit_tests(Path(__file__).with_name(name))
