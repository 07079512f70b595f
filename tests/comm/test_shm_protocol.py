"""Spin tries every interleaving of a model of the shared-memory protocol."""

import shutil
import subprocess

import pytest
from harness import ROOT, needs

SAFEGUARDS = ["FENCE", "RELEASE", "SECOND_WINDOW", "WINDOWS_END"]


@needs(shutil.which("spin"), "Spin")
@pytest.mark.parametrize("ranks, steps, removed", [(2, 6, None), (3, 2, None), *((2, 6, name) for name in SAFEGUARDS)])
def test_the_protocol_is_sound_and_needs_each_safeguard(tmp_path, ranks, steps, removed):
    words = [
        "spin",
        f"-DRANKS={ranks}",
        f"-DSTEPS={steps}",
        f"-DWITHOUT_{removed}",
        "-run",
        "-O1",
        ROOT / "tests/shm.pml",
    ]
    out = subprocess.run(words, cwd=tmp_path, capture_output=True, text=True, check=True).stdout
    assert f"errors: {1 if removed else 0}" in out
    assert removed or "Search not completed" not in out and "too small" not in out
