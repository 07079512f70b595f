"""Spin tries every interleaving of a model of the shared-memory protocol."""

import shutil
import subprocess

import pytest
from harness import ROOT, needs


@needs(shutil.which("spin"), "Spin")
@pytest.mark.parametrize("ranks, removed", [(2, None), (3, None), (2, "FENCE"), (2, "RELEASE"), (2, "SECOND_SLOT")])
def test_the_protocol_is_sound_and_needs_each_safeguard(tmp_path, ranks, removed):
    words = ["spin", f"-DRANKS={ranks}", f"-DWITHOUT_{removed}", "-run", "-O1", ROOT / "tests/shm.pml"]
    out = subprocess.run(words, cwd=tmp_path, capture_output=True, text=True, check=True).stdout
    assert f"errors: {1 if removed else 0}" in out
    assert removed or "Search not completed" not in out and "too small" not in out
