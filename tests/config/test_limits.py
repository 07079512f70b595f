"""Input past a limit is refused in bounded memory; bench/descriptions.py times the same inputs."""

import pytest
from harness import IS_SANITIZED
from oversized import OVERSIZED

CAPPED = [] if IS_SANITIZED else ["sh", "-c", 'ulimit -v 200000; exec "$@"', "sh"]


@pytest.mark.parametrize("case", OVERSIZED)
def test_input_past_a_limit_is_refused_within_200_mb(jobrun, case):
    name, make, expected = OVERSIZED[case]
    assert expected in jobrun.refusal(make().encode(), name=name, wrapper=CAPPED)


def test_an_endless_file_is_refused(jobrun):
    assert "larger than 16 MiB" in jobrun("show", "/dev/zero", status=2, wrapper=CAPPED).err


def test_too_many_files_are_refused(jobrun):
    for index in range(300):
        jobrun.write(f"{index}.yaml", f"extends: {index + 1}.yaml")
    assert "more than 256 files" in jobrun("show", "0.yaml", status=2).err


def test_bases_that_double_at_each_level_are_read_once(jobrun):
    jobrun.write("0.yaml", "k: 1")
    for index in range(1, 60):
        jobrun.write(f"{index}.yaml", f"extends: [{index - 1}.yaml, ./{index - 1}.yaml]")
    assert jobrun.show("59.yaml")["k"] == 1


def test_a_hundred_thousand_keys_with_templates_are_within_the_limits(jobrun):
    content = "base: 2\n" + "".join(
        f"k{index}: ${{eval:base + {index}}}\nr{index}: ${{k{index}}}\n" for index in range(50_000)
    )
    assert jobrun.values(content)["r49999"] == 50_001
