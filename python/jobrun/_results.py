"""Writes each rank's results, and all of them joined, as `ctx:save_result` does."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Sequence

from . import _facts, _json, _link
from ._errors import Error

# Of all ranks together in one round. A character has up to four bytes.
ROUND_CHARACTERS = 4 * 1024 * 1024
LONGEST_DRAFT_NAME = 50


def _encode(items: Sequence[object]) -> str:
    if not isinstance(items, (list, tuple)):
        raise TypeError(f"save_result: expected a list of results, found {type(items).__name__}")
    lines = []
    for index, item in enumerate(items):
        try:
            lines.append(_json.encode(item))
        except TypeError as error:
            raise TypeError(f"save_result: item {index}: {error}") from None
    return ",\n".join(lines)


def _write(path: str, text: str) -> None:
    folder, name = os.path.split(path)
    # Named as jobrun's own drafts are, so that a resume removes one that a kill has left.
    draft = os.path.join(folder, f".{name[:LONGEST_DRAFT_NAME]}.{os.urandom(4).hex()}.tmp")
    try:
        os.makedirs(folder, exist_ok=True)
        with open(draft, "x", encoding="utf-8") as file:
            file.write(f"[\n{text}\n]\n" if text else "[]\n")
            file.flush()
            os.fsync(file.fileno())
        os.replace(draft, path)
    except OSError as error:
        raise Error(f"save_result: cannot write {path}: {error.strerror}") from None
    finally:
        with contextlib.suppress(OSError):
            os.remove(draft)


def _join(text: str) -> str:
    """On rank 0. It gets the parts from the ranks and not from their files, so they need no common disk."""
    longest = max(int(length) for length in _link.gather(str(len(text)), to_all=True))
    share = ROUND_CHARACTERS // _facts.world_size
    rounds = [_link.gather(text[start : start + share], to_all=False) for start in range(0, longest, share)]
    parts = ["".join(pieces) for pieces in zip(*rounds)]
    return ",\n".join(part for part in parts if part)


def _is_run_directory(folder: str) -> bool:
    try:
        with open(os.path.join(folder, "config.yaml"), "rb") as file:
            return file.readline().startswith(b"# jobrun run, format ")
    except OSError:
        return False


def save_result(items: Sequence[object], dir: str | os.PathLike[str] | None = None, name: str | None = None) -> str:
    """Collective. Writes `<name>_rank_<r>.json` on each rank, and all of them joined as `<name>.json`.

    By default that is `result`, in the run directory. Returns the joined file's path.
    """
    folder = _facts.directory() if dir is None else dir
    if isinstance(folder, os.PathLike):
        folder = os.fspath(folder)
    if name is None:
        name = "result"
    if not isinstance(folder, str) or not folder:
        raise TypeError(f"save_result: expected a folder, found {folder!r}")
    if not isinstance(name, str) or not name or "/" in name or "\0" in name:
        raise ValueError(f"save_result: expected a name without a slash, found {name!r}")
    stem = f"{folder}/{name}"
    if name == "status" and _is_run_directory(folder):
        raise ValueError(f"save_result: {stem}.json is the run directory's own file; give another name")
    text = _encode(items)
    _write(f"{stem}_rank_{_facts.rank}.json", text)
    joined = _join(text)
    if _facts.rank == 0:
        _write(f"{stem}.json", joined)
    # No rank returns before the joined file is there.
    _link.gather("", to_all=True)
    return f"{stem}.json"
