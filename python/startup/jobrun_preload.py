"""The Python that imports `launch.preload` once, and forks a copy of itself for each rank that asks.

Its arguments are this folder, a listening socket, the modules, and the folders to look for them in first.
rank/warm_start.lua is the other side. A rank whose connection closes without an answer starts cold.
"""

from __future__ import annotations

import _socket
import atexit
import gc
import importlib
import os
import select
import sys
from typing import NoReturn

import jobrun_fork
import jobrun_hurry

SECONDS_TO_ASK = 10
# Python, the loader and native libraries read these unseen, before any fork.
READ_AT_START = ("PYTHON", "LD_", "LC_", "LANG", "MALLOC_", "GLIBC_", "MKL_", "OPENBLAS_", "KMP_", "TORCH_CPP_")
# With it, torch.cuda.is_available() leaves CUDA alone.
NVML_CHECK = "PYTORCH_NVML_BASED_CUDA_CHECK"

# By variable: the first module that has read it.
_readers: dict[str, str] = {}
_being_listed: set[str] = set()


class _WatchedEnvironment(type(os.environ)):  # type: ignore[misc]
    def __iter__(self) -> object:
        # A copy of all of it, as for a child process, depends on no value.
        _being_listed.update(super().__iter__())
        return super().__iter__()

    def __getitem__(self, name: str) -> object:
        frame = sys._getframe(1)
        while frame.f_back and frame.f_globals.get("__name__") in ("os", "collections.abc", "_collections_abc"):
            frame = frame.f_back
        reader = frame.f_globals.get("__name__", "?")
        if name in _being_listed:
            _being_listed.remove(name)
        # It reads CUDA_VISIBLE_DEVICES anew until CUDA is initialised.
        elif reader != "torch.cuda":
            _readers.setdefault(name, reader)
        return super().__getitem__(name)


def _say(reason: str, outcome: str) -> None:
    print(f"{reason}; {outcome}", file=sys.stderr, flush=True)


def _give_up(reason: str) -> NoReturn:
    _say(reason, "the ranks start cold")
    os._exit(1)


def _import(names: list[str], folders: list[str]) -> None:
    sys.path[:0] = folders
    plain, sets_check = type(os.environ), NVML_CHECK not in os.environ
    os.environ.setdefault(NVML_CHECK, "1")
    os.environ.__class__ = _WatchedEnvironment
    for name in names:
        try:
            importlib.import_module(name)
            # Optimizers import it late, and it takes as long as all the rest.
            if name == "torch" and os.path.isdir(os.path.join(sys.modules[name].__path__[0], "_dynamo")):
                importlib.import_module("torch._dynamo")
        except BaseException as error:
            _give_up(f"cannot import {name}: {type(error).__name__}: {error}")
    os.environ.__class__ = plain
    if sets_check:
        os.environ.pop(NVML_CHECK, None)
    for folder in folders:
        if folder in sys.path:
            sys.path.remove(folder)


def _check_for_fork() -> None:
    cuda = sys.modules.get("torch.cuda")
    if cuda is not None and cuda.is_initialized():
        _give_up("the imports have initialised CUDA, which a fork can't use")
    threading = sys.modules.get("threading")
    if not threading or threading.active_count() == 1:
        # OpenBLAS ends its threads at a fork, and starts them again when it needs them.
        jobrun_fork.wait_for(jobrun_fork.fork() or os._exit(0))
    threads = len(os.listdir("/proc/self/task"))
    if threads > 1:
        _give_up(f"the imports have left {threads - 1} thread(s) running, which a fork would lose")


def _version_of(path: str) -> object:
    try:
        status = os.stat(path)
    except OSError:
        return None
    return status.st_mtime_ns, status.st_size


def _own_files() -> dict[str, object]:
    """The loaded files that are no part of an installed package, and may be edited."""
    installed = os.path.dirname(os.__file__) + os.sep
    paths = (getattr(module, "__dict__", {}).get("__file__") for module in list(sys.modules.values()))
    return {
        path: _version_of(path)
        for path in paths
        if isinstance(path, str) and not path.startswith(installed) and "-packages/" not in path
    }


def _strings_in(name: str) -> list[str]:
    with open(f"/proc/self/{name}", "rb") as file:
        return [os.fsdecode(item) for item in file.read().split(b"\0")[:-1]]


def _objection(request: jobrun_fork.Request, started_with: dict[str, str]) -> str | None:
    for name in sorted({*request.environment, *started_with}):
        if request.environment.get(name) != started_with.get(name):
            if name in _readers:
                return f"{_readers[name]} read {name} as it was imported, and some ranks have another value"
            if name.startswith(READ_AT_START):
                return f"{name} counts from Python's start on, and some ranks have another value"
    return None


def _serve(listener: _socket.socket, started_with: dict[str, str]) -> jobrun_fork.Request:
    """Returns only in a fork."""
    own_files, objections = _own_files(), set()
    while True:
        select.select([listener], [], [])
        if any(_version_of(path) != version for path, version in own_files.items()):
            # The ranks that wait are left in the listener's queue.
            os.set_inheritable(listener.fileno(), True)
            os.execve(sys.executable, _strings_in("cmdline"), started_with)
        request = jobrun_fork.Request(_socket.socket(fileno=listener._accept()[0]))  # type: ignore[attr-defined]
        try:
            request.receive(SECONDS_TO_ASK)
            objection = _objection(request, started_with)
            if objection is None and jobrun_fork.fork_for_supervisor():
                return request
        except EOFError:
            objection = None
        except OSError as error:
            objection = f"cannot fork for a rank: {error}"
        if objection is not None and objection not in objections:
            objections.add(objection)
            _say(objection, "those start cold")
        request.close()


def main() -> None:
    del sys.path[0]
    listener = _socket.socket(fileno=int(sys.argv[2]))
    os.set_inheritable(listener.fileno(), False)
    started_with = dict(item.split("=", 1) for item in _strings_in("environ") if "=" in item)
    atexit.register(jobrun_hurry.exit_after_failure)
    _import(sys.argv[3].split(","), sys.argv[4:])
    sys.stdout.flush()
    _check_for_fork()
    # Or each fork's collector would write to every page.
    gc.freeze()
    request = _serve(listener, started_with)
    listener.close()
    jobrun_fork.run(request, started_with)
