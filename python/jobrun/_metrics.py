"""Writes metrics.jsonl and TensorBoard's events, as `ctx:log_metrics` does."""

from __future__ import annotations

import os
import threading
import time
from collections.abc import Mapping
from typing import Any

from . import _facts, _json, _link, _tensorboard
from ._errors import Error


def _append(descriptor: int, data: bytes) -> None:
    # One write, unless the disk is full, so that other writers' lines stay whole.
    while data:
        data = data[os.write(descriptor, data) :]


def _open(name: str) -> int:
    return os.open(os.path.join(_facts.directory(), name), os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o666)


class _Files:
    def __init__(self) -> None:
        now = time.time()
        self.lines = _open("metrics.jsonl")
        self.events = _open(f"events.out.tfevents.{int(now)}.{os.uname().nodename}.{os.getpid()}.0")
        _append(self.events, _tensorboard.first_record(now))


_files: _Files | None = None
_opening = threading.RLock()


def _write(line: bytes, events: bytes) -> None:
    global _files
    if _files is None:
        with _opening:
            _files = _files or _Files()
    _append(_files.lines, line)
    _append(_files.events, events)


def _whole_number(step: Any) -> int:
    step = _json.unwrapped(step)
    if isinstance(step, float) and step.is_integer():
        step = int(step)
    if not isinstance(step, int) or isinstance(step, bool) or not -(2**63) <= step < 2**63:
        raise TypeError(f"log_metrics: expected the step's number, found {step!r}")
    return int(step)


def log_metrics(step: int, metrics: Mapping[str, object]) -> None:
    """Appends a line to metrics.jsonl. Only rank 0's call writes, so all ranks may make it, from any thread."""
    step = _whole_number(step)
    if not isinstance(metrics, Mapping) or not all(isinstance(name, str) for name in metrics):
        raise TypeError('log_metrics: expected values by name, as in {"loss": 0.5}')
    if metrics.get("step", step) != step:
        raise ValueError("log_metrics: `step` is the first argument, and no metric's name")
    if _facts.rank == 0:
        values, fields = {}, [f'"step": {step}']
        for name in sorted(metrics.keys() - {"step"}):
            try:
                values[name] = _json.unwrapped(metrics[name])
                fields.append(f"{_json.quote(name)}: {_json.encode(values[name])}")
            except TypeError as error:
                raise TypeError(f"log_metrics: {name}: {error}") from None
        try:
            _write(("{" + ", ".join(fields) + "}\n").encode(), _tensorboard.scalars(time.time(), step, values))
        except OSError as error:
            raise Error(f"log_metrics: cannot write in {_facts.directory()}: {error.strerror}") from None
    _link.tell_step(step)
