"""What `cmake --install` delivers works from any prefix."""

import json
import shlex
import shutil
import subprocess
from pathlib import Path

import pytest
from harness import BINARY, ROOT, needs_mpi


@pytest.fixture
def prefix(tmp_path):
    subprocess.run(["cmake", "--install", BINARY.parent, "--prefix", tmp_path / "prefix"], check=True)
    return tmp_path / "prefix"


def output(jobrun, *words, **env):
    return subprocess.run(
        words, cwd=jobrun.folder, env={**jobrun.env, **env}, stdout=subprocess.PIPE, text=True, check=True
    ).stdout


@needs_mpi
def test_the_binary_finds_its_modules_and_annotations(jobrun, prefix):
    assert "../lib/jobrun/jobrun-mpi-openmpi.so" in output(jobrun, prefix / "bin/jobrun", "doctor")
    output(jobrun, prefix / "bin/jobrun", "init", "demo")
    (library,) = json.loads((jobrun.folder / "demo/.luarc.json").read_text())["workspace.library"]
    assert Path(library) == prefix / "share/jobrun/lua"
    for path in "man/man1/jobrun.1", "bash-completion/completions/jobrun", "doc/jobrun/LICENSE":
        assert (prefix / "share" / path).stat().st_size > 0


@pytest.mark.parametrize("tool", ["pkg-config", "cmake"])
def test_a_native_network_builds_against_it(jobrun, prefix, tool):
    shutil.copytree(ROOT / "examples/native", jobrun.folder, dirs_exist_ok=True, ignore=shutil.ignore_patterns("*.so"))
    source = "networks/line.c"
    if tool == "cmake":
        output(jobrun, "cmake", "-S", ".", "-B", "build", f"-DCMAKE_PREFIX_PATH={prefix}")
        output(jobrun, "cmake", "--build", "build")
    else:
        flags = output(jobrun, "pkg-config", "--cflags", "jobrun", PKG_CONFIG_PATH=prefix / "share/pkgconfig")
        output(jobrun, "cc", "-shared", "-fPIC", *shlex.split(flags), source, "-o", "networks/line.so")
    jobrun.run(2, jobrun.write("job.yaml", "network: line"))
