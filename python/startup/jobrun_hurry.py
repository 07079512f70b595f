"""Takes two pauses out of a warm restart: the interpreter's shutdown after a failure, and the store's back-off."""

from __future__ import annotations

import _socket
import contextlib
import ctypes
import gc
import io
import os
import sys
import time
from types import FrameType

# PyTorch itself waits about this long before it tries again.
SECONDS_FOR_STORE = 1.0
FILES = (io.TextIOWrapper, io.BufferedWriter, io.BufferedRandom, io.BufferedReader, io.FileIO)

# Set after a failure.
exit_status: int | None = None


def _flush(objects: list[object]) -> None:
    for value in objects:
        if issubclass(type(value), FILES):
            with contextlib.suppress(Exception):
                value.flush()  # type: ignore[attr-defined]


def remove_openmp_marker() -> None:
    """LLVM's and Intel's OpenMP make it in each process, to find a second copy of themselves. Only exit() removes it."""
    with contextlib.suppress(OSError):
        os.remove(f"/dev/shm/__KMP_REGISTERED_LIB_{os.getpid()}_{os.getuid()}")


def exit_after_failure() -> None:
    """The last exit handler. Taking PyTorch apart would cost half a second, and a restart waits for it."""
    if exit_status is None:
        return
    # Those made since the fork. A wrapper such as GzipFile completes its file in __del__.
    objects = gc.get_objects()
    _flush(objects)
    for value in objects:
        finalize = getattr(type(value), "__del__", None)
        if finalize is not None and not issubclass(type(value), FILES):
            with contextlib.suppress(BaseException):
                finalize(value)
    _flush([*objects, sys.__stdout__, sys.__stderr__])
    ctypes.CDLL(None).fflush(None)
    remove_openmp_marker()
    os._exit(exit_status)


def await_store(call: FrameType) -> None:
    """In that call of init_process_group. Forks all come at once, so most would be there before rank 0 listens."""
    arguments = call.f_locals
    if (
        os.environ.get("RANK", "0") == "0"
        or arguments.get("init_method") not in (None, "env://")
        or arguments.get("store")
    ):
        return
    deadline = time.monotonic() + SECONDS_FOR_STORE
    with contextlib.suppress(KeyError, OSError):
        family, kind, _, _, address = _socket.getaddrinfo(
            os.environ["MASTER_ADDR"], os.environ["MASTER_PORT"], 0, _socket.SOCK_STREAM
        )[0]
        while time.monotonic() < deadline:
            with contextlib.closing(_socket.socket(family, kind)) as connection, contextlib.suppress(ConnectionError):
                connection.settimeout(SECONDS_FOR_STORE)
                return connection.connect(address)
            time.sleep(0.005)
