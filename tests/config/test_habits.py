"""What people who come from Hydra write gets a message that names the cause."""

import re

import pytest


def test_adding_to_extends_is_said_to_replace_it(jobrun):
    jobrun.write("a.yaml", "a: 1")
    jobrun.write("b.yaml", "b: 1")
    assert "replaces the config's own `extends`" in jobrun.warnings("extends: a.yaml", "+extends=b.yaml")
    assert jobrun.warnings("extends: a.yaml", "extends=b.yaml") == ""


def test_numbers_between_commas_point_to_sweep(jobrun):
    hint = "--sweep 'KEY=[1e-3,1e-4]'"
    assert hint in jobrun.warnings("lr: 0.1", "lr=1e-3,1e-4")
    assert hint in jobrun.refusal("options: {lr: {type: number}}", "lr=1e-3,1e-4")
    assert jobrun.warnings("gpus: '0'", "gpus=0,1") == ""


@pytest.mark.parametrize("call", ["range(1,4)", "choice(a,b)", "glob(*)", "[range(1,4)]"])
def test_hydras_sweep_functions_are_refused(jobrun, call):
    assert "list the values, as in --sweep 'n=[1,2,3]'" in jobrun.refusal("n: 1", "--sweep", f"n={call}")


def test_hydras_multirun_flag_points_to_sweep(jobrun):
    assert "write --sweep" in jobrun.refusal("n: 1", "-m", "n=1,2")


def test_a_map_that_lost_its_indentation_is_blamed_on_its_own_file(jobrun):
    jobrun.write("base.yaml", "model: {width: 1}\nout: ${model.width}")
    said = jobrun.refusal("extends: base.yaml\nmodel:\nwidth: 2")
    assert "warning: c.yaml:2: model: nothing follows the colon" in said
    assert "nothing follows its colon at c.yaml:2" in said
    assert jobrun.warnings("extends: base.yaml\nmodel: null\nout: 1") == ""


def test_now_has_pythons_microseconds(jobrun):
    values = jobrun.values("a: ${now:%f}\nb: ${now:%%f-%f}")
    assert re.fullmatch(r"\d{6}", values["a"])
    assert values["b"] == "%f-" + values["a"]
