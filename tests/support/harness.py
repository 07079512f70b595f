"""Runs jobrun as a user would."""

import json
import os
import re
import shutil
import subprocess
import textwrap
import time
import uuid
from pathlib import Path

import pytest
import yaml

ROOT = Path(__file__).resolve().parents[2]
BINARY = Path(os.environ.get("JOBRUN", ROOT / "build/jobrun")).resolve()
CORPUS = ROOT.parent / "shared/configs"
PEERS = ROOT / ".tools/peers/bin"
RELEASED = ROOT / ".tools/released"
CUDA_PLACES = [Path(os.environ.get("CUDA_HOME", "/usr/local/cuda")), ROOT / ".tools/cuda"]
CUDA = next((place for place in CUDA_PLACES if (place / "include/nccl.h").exists()), None)
IS_SANITIZED = BINARY.is_file() and b"__asan_init" in BINARY.read_bytes()
HAS_NAMESPACES = os.geteuid() == 0 and shutil.which("ip") and shutil.which("nft")
# Only there to turn a hang into a failure.
PATIENCE = float(os.environ.get("TEST_PATIENCE", 120))
# Root may read any file, unless it gives that up.
AS_A_USER = ["setpriv", "--bounding-set=-dac_override,-dac_read_search"] if os.geteuid() == 0 else []
OWN_KEYS = ("name", "seed", "launch")


def needs(condition, what):
    """Skips without it, except in CI, which must run everything."""
    return pytest.mark.skipif(not condition and "JOBRUN_TEST_ALL" not in os.environ, reason=f"it needs {what}")


def wait_until(condition, what="the condition", seconds=PATIENCE / 4):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.005)


def same(left, right):
    """Equal, with the same types and the same order of keys."""
    return json.dumps(left) == json.dumps(right)


class Jobrun:
    def __init__(self, folder):
        self.folder = folder
        self.dir = folder / "run"
        self.started = []
        self.wrapper = []
        self.mark = uuid.uuid4().hex
        self.env = {
            "PATH": os.environ["PATH"],
            "HOME": str(folder),
            "TEST_MARK": self.mark,
            "CUDA_VISIBLE_DEVICES": "",
            "ASAN_OPTIONS": "exitcode=97:allocator_may_return_null=1:handle_segv=0:handle_abort=0",
            "UBSAN_OPTIONS": "exitcode=97:print_stacktrace=1",
        }

    def write(self, name, content):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else textwrap.dedent(content).lstrip("\n").encode())
        return name

    def job(self, run, keys="", **hooks):
        """Writes job.lua, whose `run` hook has this body from line 2 on."""
        arguments = {"configure": "opt", "finish": "opt, status", "on_error": "ctx, err"}
        others = "".join(
            f"{name} = function({arguments.get(name, 'ctx')}) {body} end,\n" for name, body in hooks.items()
        )
        body = textwrap.dedent(run).strip()
        head = 'local tensor = require "jobrun.tensor"; return { hooks = { run = function(ctx)'
        return self.write("job.lua", f"{head}\n{body}\nend,\n{others}}}, {keys} }}\n".encode())

    def preloading(self, library):
        """A wrapper that loads a library first. ASan wants to be the first, and need not be."""
        self.env["ASAN_OPTIONS"] += ":verify_asan_link_order=0"
        return ["env", f"LD_PRELOAD={library}"]

    def start(self, *arguments, env=None, wrapper=(), **options):
        options = {
            "stdin": subprocess.DEVNULL,
            "stdout": subprocess.PIPE,
            "stderr": subprocess.PIPE,
            "cwd": self.folder,
            "encoding": "utf-8",
            "errors": "surrogateescape",
            **options,
        }
        words = [
            *self.wrapper,
            *wrapper,
            BINARY,
            *(word if isinstance(word, bytes) else str(word) for word in arguments),
        ]
        self.started.append(subprocess.Popen(words, env={**self.env, **(env or {})}, **options))
        return self.started[-1]

    def finish(self, process, status=0, input=None):
        process.out, process.err = process.communicate(input, timeout=PATIENCE)
        for sign in ("internal error", "Sanitizer", "runtime error:"):
            assert sign not in (process.err or ""), process.err
        assert status is None or process.returncode == status, f"status {process.returncode}\n{process.err}"
        return process

    def __call__(self, *arguments, status=0, **options):
        return self.finish(self.start(*arguments, **options), status)

    def run(self, ranks, *arguments, **options):
        """Runs in the run directory `self.dir`."""
        return self("-q", "-n", ranks, "--dir", self.dir, *arguments, **options)

    def show(self, *arguments, **options):
        return json.loads(self("show", "--json", *arguments, **options).out)

    def values(self, content, *overrides, name="c.yaml", **options):
        """The job's own keys, resolved."""
        shown = self.show(self.write(name, content), *overrides, **options)
        return {key: value for key, value in shown.items() if key not in OWN_KEYS}

    def refusal(self, content, *overrides, name="c.yaml", **options):
        return self("show", self.write(name, content), *overrides, status=2, **options).err

    def warnings(self, content, *overrides, name="c.yaml"):
        return self("show", self.write(name, content), *overrides).err

    def suite(self, name, ranks=1, *arguments, **options):
        """Runs a file of tests/lua on each rank."""
        return self("-n", ranks, ROOT / "tests/lua" / name, *arguments, **options)

    def unit_tests(self, path):
        """Runs a Lua file that returns `check.job(cases)`. It may require what is in tests/lua and tests/support."""
        result = self.run(1, path, env={"LUA_PATH": f"{ROOT}/tests/lua/?.lua;{ROOT}/tests/support/?.lua"})
        assert re.fullmatch(r"[1-9]\d* passed\n", result.out), result.out

    def status(self, folder=None):
        return json.loads(((folder or self.dir) / "status.json").read_text())

    def stored_config(self):
        return yaml.safe_load((self.dir / "config.yaml").read_text())

    def log(self, rank):
        path = self.dir / f"rank{rank}.log"
        return path.read_text(errors="surrogateescape") if path.exists() else ""

    def wait_for_logs(self, ranks, text="ready"):
        wait_until(lambda: all(text in self.log(rank) for rank in range(ranks)), f"'{text}' in the logs")

    def processes(self):
        """Those that this test started, at any remove, by pid."""
        found = {}
        for entry in Path("/proc").glob("[0-9]*"):
            try:
                if self.mark.encode() in (entry / "environ").read_bytes():
                    found[int(entry.name)] = (entry / "comm").read_text().strip()
            except OSError:
                continue
        return found

    def pid_of(self, name):
        (pid,) = (pid for pid, other in self.processes().items() if other == name)
        return pid


needs_root = needs(HAS_NAMESPACES, "root, iproute2 and nftables")
needs_slurm = needs(os.geteuid() == 0 and shutil.which("slurmd"), "root and Slurm")
needs_ssh = needs(HAS_NAMESPACES and Path("/usr/sbin/sshd").exists(), "root, iproute2, nftables and OpenSSH")
needs_mpi = needs(shutil.which("mpirun.openmpi") and shutil.which("mpirun.mpich"), "Open MPI and MPICH")
needs_torch = needs((PEERS / "torchrun").exists(), "PyTorch, from `scripts/conda-tools peers`")


def peer_script(name, *arguments, **options):
    """Runs a file of tests/peers with the real PyTorch."""
    env = {**os.environ, "PYTHONPATH": str(ROOT / "bench/peers")}
    command = [PEERS / "python", ROOT / "tests/peers" / name, *arguments]
    return subprocess.run(command, env=env, check=True, timeout=PATIENCE, **options)
