"""Completion in bash and zsh."""

import pytest
from harness import ROOT


@pytest.mark.parametrize(
    "line, expected",
    [
        ("jobrun sh", "show"),
        ("jobrun --dev", "--device"),
        ("jobrun --device c", "cpu cuda"),
        ("jobrun -n 2 my\\ job.yaml tr", "train.lr="),
    ],
)
def test_bash_completes_commands_flags_and_the_configs_keys(jobrun, line, expected):
    jobrun.write("my job.yaml", "train: {lr: 1, '$(touch x)': 2}")
    script = 'source "$1"; COMP_LINE=$2; COMP_POINT=${#2}; _jobrun "$3"; echo "${COMPREPLY[*]}"'
    assert jobrun(wrapper=["bash", "-c", script, "-", ROOT / "packaging/jobrun.bash", line]).out == expected + "\n"


def test_zsh_completes_the_configs_keys(jobrun):
    jobrun.write("job.yaml", "learning_rate: 1")
    script = """
        zmodload zsh/zpty; zpty shell zsh -fi
        zpty -w shell "fpath=(${(q)1} \\$fpath); path=(${(q)2:h} \\$path); autoload compinit; compinit -u -D"
        zpty -w shell $'jobrun show job.yaml lea\\t77'
        zpty -w shell exit
        zpty -r shell
    """
    assert "learning_rate: 77" in jobrun(wrapper=["zsh", "-fc", script, "-", ROOT / "packaging"]).out
