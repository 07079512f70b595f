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
import jobrun_inputs

SECONDS_TO_ASK = 10
# With it, torch.cuda.is_available() leaves CUDA alone.
NVML_CHECK = "PYTORCH_NVML_BASED_CUDA_CHECK"


def _say(reason: str, outcome: str) -> None:
    print(f"{reason}; {outcome}", file=sys.stderr, flush=True)


def _give_up(reason: str) -> NoReturn:
    _say(reason, "the ranks start cold")
    jobrun_hurry.remove_openmp_marker()
    os._exit(1)


def _import(names: list[str], folders: list[str]) -> None:
    sys.path[:0] = folders
    sets_check = NVML_CHECK not in os.environ
    os.environ.setdefault(NVML_CHECK, "1")
    with jobrun_inputs.watching():
        for name in names:
            try:
                importlib.import_module(name)
                # Optimizers import it late, and it takes as long as all the rest.
                if name == "torch" and os.path.isdir(os.path.join(sys.modules[name].__path__[0], "_dynamo")):
                    importlib.import_module("torch._dynamo")
            except BaseException as error:
                _give_up(f"cannot import {name}: {type(error).__name__}: {error}")
    if sets_check:
        os.environ.pop(NVML_CHECK, None)
    for folder in folders:
        if folder in sys.path:
            sys.path.remove(folder)


def _check_for_fork() -> None:
    objection = jobrun_inputs.objection_to_all()
    if objection is not None:
        _give_up(objection)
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


def _strings_in(name: str) -> list[str]:
    with open(f"/proc/self/{name}", "rb") as file:
        return [os.fsdecode(item) for item in file.read().split(b"\0")[:-1]]


def _serve(listener: _socket.socket, started_with: dict[str, str]) -> jobrun_fork.Request:
    """Returns only in a fork."""
    objections = set()
    while True:
        select.select([listener], [], [])
        if jobrun_inputs.have_been_edited():
            # The ranks that wait are left in the listener's queue.
            os.set_inheritable(listener.fileno(), True)
            os.execve(sys.executable, _strings_in("cmdline"), started_with)
        request = jobrun_fork.Request(_socket.socket(fileno=listener._accept()[0]))  # type: ignore[attr-defined]
        try:
            request.receive(SECONDS_TO_ASK)
            objection = jobrun_inputs.objection_to(request.environment, started_with)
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
    jobrun_hurry.remove_openmp_marker()
    _check_for_fork()
    # Or each fork's collector would write to every page.
    gc.freeze()
    request = _serve(listener, started_with)
    listener.close()
    jobrun_fork.run(request, started_with)
