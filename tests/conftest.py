"""Every test drives the real binary, in a folder of its own, and fails if a process outlives it."""

import contextlib
import os
import signal

import pytest
from harness import BINARY, Jobrun


def pytest_sessionstart(session):
    if not BINARY.is_file():
        raise pytest.UsageError(f"{BINARY} is missing; run scripts/build")


@pytest.fixture
def jobrun(tmp_path):
    harness = Jobrun(tmp_path)
    yield harness
    left = harness.processes()
    for pid in left:
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, signal.SIGKILL)
    for process in harness.started:
        process.wait()
    assert not left, f"processes were left behind: {left}"
