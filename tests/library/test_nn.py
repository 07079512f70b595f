"""Layers and samplers."""

import pytest
from harness import needs_torch, peer_script


@pytest.mark.parametrize("ranks", [1, 3, 4])
def test_layers_and_samplers(jobrun, ranks):
    assert jobrun.suite("training.lua", ranks).out == "6 passed\n"


@needs_torch
def test_layers_and_parameters_that_are_used_twice_train_as_in_pytorch(jobrun):
    peer_script("shared_layers.py", cwd=jobrun.folder)
    assert jobrun.suite("shared_layers.lua", 2).out == "12 passed\n"


def test_false_for_a_layers_options_gets_a_warning(jobrun):
    assert "write { bias = false }" in jobrun(jobrun.job('require("jobrun.nn").linear(2, 3, false)')).err
