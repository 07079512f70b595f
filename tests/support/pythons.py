"""The interpreters that Python ranks are tested with, and jobs for them."""

import sys
import textwrap

import pytest
from harness import ROOT, needs

OLDEST = ROOT / ".tools/python-oldest/bin/python"
NEWEST = ROOT / ".tools/python-newest/bin/python"

each_python = pytest.mark.parametrize(
    "interpreter",
    [
        pytest.param(path, id=name, marks=needs(path.exists(), f"`scripts/conda-tools python-{name}`"))
        for name, path in (("oldest", OLDEST), ("newest", NEWEST))
    ],
)
ANY = NEWEST if NEWEST.exists() else sys.executable

PRELUDE = "import atexit, os, signal, sys, time, jobrun\n"


def python_job(jobrun, module, run="m.main()", keys="", **hooks):
    """Writes m.py from line 2 on, and a job whose hooks have it as `m`. The `run` hook's body starts at line 2."""
    jobrun.write("m.py", PRELUDE + textwrap.dedent(module).lstrip("\n"))
    jobrun.env.setdefault("PYTHON_EXEC", str(ANY))
    start = 'local python = ctx:python(); local m = python.import "m"; '
    hooks = {name: start + body for name, body in hooks.items()}
    return jobrun.job(start + textwrap.dedent(run).strip(), keys, **hooks)


def start_ready(jobrun, job, *arguments, ranks=2, **options):
    process = jobrun.start("-n", ranks, "--dir", jobrun.dir, *arguments, job, **options)
    jobrun.wait_for_logs(ranks)
    return process
