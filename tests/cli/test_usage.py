"""Help, colour, and answers to slips on the command line."""

import os
import pty
import re

import pytest

COMMANDS = ["show", "exec", "submit", "resume", "status", "bench", "doctor", "init", "generate"]


def test_help_and_version(jobrun):
    assert re.fullmatch(r"jobrun \d+\.\d+\.\d+\n", jobrun("--version").out)
    assert "--ranks-per-node" in jobrun("--help").out
    assert "usage:" in jobrun(status=2).err


def test_a_missing_config_suggests_the_nearest(jobrun):
    jobrun.write("train.yaml", "a: 1")
    assert "did you mean 'train.yaml'?" in jobrun("trian.yaml", status=2).err


@pytest.mark.parametrize("command", COMMANDS)
def test_each_command_has_help_with_an_example(jobrun, command):
    assert f"\n  {command} " in jobrun("--help").out
    assert re.search(
        rf"^usage: jobrun {command}.*Example:\n  .*jobrun {command}", jobrun(command, "--help").out, re.DOTALL
    )


@pytest.mark.parametrize("env, is_coloured", [({}, True), ({"NO_COLOR": "1"}, False)])
def test_colour_is_for_terminals(jobrun, env, is_coloured):
    master, slave = pty.openpty()
    jobrun(jobrun.job(""), stderr=slave, env=env)
    assert (b"\x1b[" in os.read(master, 4096)) == is_coloured
    assert re.fullmatch(
        r"jobrun: starting job: 1 rank, device cpu, back end builtin, in .*\njobrun: succeeded after .*\n",
        jobrun("job.lua").err,
    )
    assert jobrun("--quiet", "job.lua").err == ""
    for end in master, slave:
        os.close(end)


def test_slips_on_the_command_line_are_answered(jobrun):
    assert "did you mean `jobrun status`?" in jobrun("stauts", status=2).err
    assert jobrun("help", "exec").out == jobrun("exec", "--help").out
    assert "'foo' is no collective" in jobrun("bench", "collectives=[foo]", status=2).err
