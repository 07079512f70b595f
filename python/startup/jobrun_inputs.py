"""What the preloaded modules depend on. Where a rank would have given them something else, it must not be a fork."""

from __future__ import annotations

import contextlib
import importlib.machinery
import os
import random
import sys
import types
from collections.abc import Iterator
from typing import Any

# Python, the loader and native libraries read these unseen, before any fork.
READ_AT_START = ("PYTHON", "LD_", "LC_", "LANG", "MALLOC_", "GLIBC_", "MKL_", "OPENBLAS_", "KMP_", "TORCH_CPP_")
STANDARD_LIBRARY = os.path.dirname(os.__file__) + os.sep
# PyTorch draws one of 53 bits or more.
HIGHEST_CHOSEN_SEED = 2**32

# By variable: the first module that has read it.
_readers: dict[str, str] = {}
_being_listed: set[str] = set()
_argv_readers: list[str] = []
# By the path of each loaded file that may be edited.
_versions: dict[str, object] = {}


def _is_own(path: object) -> bool:
    """No part of an installed package."""
    return isinstance(path, str) and not path.startswith(STANDARD_LIBRARY) and "-packages/" not in path


def _own_caller() -> str | None:
    """The user's module that reads something, itself or through the standard library."""
    frame = sys._getframe(2)
    while frame.f_back and "-packages/" not in frame.f_code.co_filename:
        if not frame.f_code.co_filename.startswith((STANDARD_LIBRARY, "<")):
            return str(frame.f_globals.get("__name__"))
        frame = frame.f_back
    return None


class _WatchedEnvironment(type(os.environ)):  # type: ignore[misc]
    def __iter__(self) -> object:
        # A package copies all of it for a child process, and depends on no value.
        if _own_caller() is None:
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


class _WatchedSys(types.ModuleType):
    def __getattribute__(self, name: str) -> object:
        reader = _own_caller() if name == "argv" else None
        if reader is not None:
            _argv_readers.append(reader)
        return super().__getattribute__(name)


def _version_of(path: str) -> object:
    try:
        status = os.stat(path)
    except OSError:
        return None
    return status.st_mtime_ns, status.st_size


@contextlib.contextmanager
def watching() -> Iterator[None]:
    loader: Any = importlib.machinery.SourceFileLoader
    plain_environment, path_stats = type(os.environ), loader.path_stats

    def note_version(self: object, path: str) -> object:
        # Before it is read, since it may be edited while the other imports last.
        if _is_own(path):
            _versions[path] = _version_of(path)
        return path_stats(self, path)

    # This leaves a spare number in the state, which seeding drops.
    random.gauss(0, 1)
    os.environ.__class__, sys.__class__, loader.path_stats = _WatchedEnvironment, _WatchedSys, note_version
    yield
    os.environ.__class__, sys.__class__, loader.path_stats = plain_environment, types.ModuleType, path_stats
    for module in list(sys.modules.values()):
        path = getattr(module, "__dict__", {}).get("__file__", "")
        if path and _is_own(path):
            _versions.setdefault(path, _version_of(path))


def have_been_edited() -> bool:
    return any(_version_of(path) != version for path, version in _versions.items())


def _seeded_library() -> str | None:
    numpy, torch = sys.modules.get("numpy.random.mtrand"), sys.modules.get("torch")
    if random.getstate()[-1] is None:
        return "random"
    with contextlib.suppress(AttributeError):
        if numpy and numpy._rand._bit_generator._seed_seq is None:
            return "NumPy"
    with contextlib.suppress(AttributeError):
        if torch and torch.initial_seed() <= HIGHEST_CHOSEN_SEED:
            return "PyTorch"
    return None


def objection_to_all() -> str | None:
    if _argv_readers:
        return f"{_argv_readers[0]} read sys.argv as it was imported"
    seeded = _seeded_library()
    return seeded and f"the imports have seeded {seeded}, and a fork gets new seeds"


def objection_to(environment: dict[str, str], started_with: dict[str, str]) -> str | None:
    for name in sorted({*environment, *started_with}):
        if environment.get(name) != started_with.get(name):
            if name in _readers:
                return f"{_readers[name]} read {name} as it was imported, and some ranks have another value"
            if name.startswith(READ_AT_START):
                return f"{name} counts from Python's start on, and some ranks have another value"
    return None
