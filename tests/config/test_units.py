"""Unit tests of internal/config, written in Lua."""

from pathlib import Path

import pytest


@pytest.mark.parametrize("name", ["merge.lua", "template_parser.lua", "value_grammar.lua"])
def test_module(jobrun, name):
    jobrun.unit_tests(Path(__file__).with_name(name))
