"""Warnings of slips in a description."""

import pytest


@pytest.mark.parametrize(
    "content, expected",
    [
        ("defaults: [model: big, _self_]", "`extends`"),
        ("_BASE_: base.yaml", "`extends`"),
        ("includes: [base.yaml]", "`extends`"),
        ("extend: base.yaml", "did you mean 'extends'?"),
        ("extends: base.yaml\ntrain: {learning_rtae: 2}", "c.yaml:2: train.learning_rtae: "),
        ("extends: base.yaml\ntrain.learning_rate: 2", "one key with a dot"),
        ("ranks_per_node: 2", "only under `launch`"),
        ("path: ???", "still to be given"),
    ],
)
def test_other_habits_and_slips_are_warned_of(jobrun, content, expected):
    jobrun.write("base.yaml", "train: {learning_rate: 1}")
    assert expected in jobrun.warnings(content)


def test_ordinary_keys_are_not_warned_of(jobrun):
    jobrun.write("base.yaml", "beta1: 1\nloss_g: 1")
    assert jobrun.warnings("extends: base.yaml\nbeta2: 1\nloss_d: 1\ndefaults: {lr: 1}\nincludes: 3") == ""
