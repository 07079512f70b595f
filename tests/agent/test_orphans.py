"""What the end of an attempt does with the processes that its ranks leave."""

from pathlib import Path


def test_an_attempt_leaves_the_processes_of_other_attempts_alone(jobrun):
    jobrun.unit_tests(Path(__file__).with_name("orphans.lua"))
