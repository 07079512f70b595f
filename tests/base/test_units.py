"""Unit tests of internal/base, written in Lua."""

from pathlib import Path

import pytest


@pytest.mark.parametrize("name", ["lazy.lua", "spelling.lua", "text.lua"])
def test_module(jobrun, name):
    jobrun.unit_tests(Path(__file__).with_name(name))
