"""Reads PyTorch's flight recorders, gloo's and NCCL's. All of it is private API, which a version may lack."""

from __future__ import annotations

import math
import os
import pickle
import sys
import time
from typing import Any

ENTRIES = 2000
# For each group: how many calls are told with their time, and how many of those with their arguments.
MOST_TIMES, MOST_CALLS = 100, 8
DUMPS = {"gloo": "_dump_fr_trace", "nccl": "_dump_nccl_trace"}
# In the others, such as gather and all_to_all, the ranks' inputs may differ.
SAME_INPUTS = ("all_reduce", "allreduce", "broadcast", "reduce", "all_gather", "allgather")
DTYPES = {
    "Float": "float32",
    "Double": "float64",
    "Half": "float16",
    "Long": "int64",
    "Int": "int32",
    "Short": "int16",
    "Char": "int8",
    "Byte": "uint8",
}

# When the default group was last destroyed. The names and numbers of groups and calls then start again.
_destroyed_ns = 0


def _note_destruction(c10d: Any) -> None:
    update = getattr(c10d, "_update_default_pg", None)

    def noting(group: object) -> None:
        global _destroyed_ns
        if group is None:
            _destroyed_ns = time.time_ns()
        update(group)  # type: ignore[misc]

    if update is not None:
        c10d._update_default_pg = noting


def _native() -> Any:
    return getattr(sys.modules["torch"]._C, "_distributed_c10d", None)


def turn_on(c10d: Any) -> None:
    """Before the first process group is made. What the user has set, under either name, stands."""
    _note_destruction(c10d)
    defaults = {
        ("TORCH_FR_BUFFER_SIZE", "TORCH_NCCL_TRACE_BUFFER_SIZE"): str(ENTRIES),
        # Otherwise all of a user's jobs share one file. PyTorch adds the rank.
        ("TORCH_FR_DUMP_TEMP_FILE", "TORCH_NCCL_DEBUG_INFO_TEMP_FILE"): os.path.join(
            os.environ.get("JOBRUN_DIR", "."), "nccl_trace_rank_"
        ),
    }
    for (name, old_name), value in defaults.items():
        if name not in os.environ and old_name not in os.environ:
            os.environ[name if hasattr(_native(), DUMPS["gloo"]) else old_name] = value


def _dumps(with_entries: bool) -> dict[str, dict[str, Any]]:
    """By back end, of those that have recorded anything."""
    found = {}
    for backend, name in DUMPS.items():
        dump = getattr(_native(), name, None)
        if dump is not None and (backend != "nccl" or sys.modules["torch"].cuda.is_initialized()):
            # Never with the entries' stacks, which take seconds.
            content = pickle.loads(dump(with_entries, False, False))
            if content.get("pg_status"):
                found[backend] = content
    return found


def counters() -> list[object]:
    """They change with each call's start and end, and are quick to get."""
    return [dump["pg_status"] for dump in _dumps(False).values()]


def sequence_numbers(c10d: Any) -> list[int]:
    """Each group counts all its calls, also without a recorder."""
    return [group._get_sequence_number_for_group() for group in list(c10d._world.pg_names)]


def _call_of(entry: dict[str, Any]) -> str:
    name = entry["profiling_name"].partition(":")[2].strip("_")
    if entry.get("is_p2p"):
        return str(name)
    if "barrier" in name:
        return "barrier()"
    if not name.startswith(SAME_INPUTS) or not entry["input_sizes"]:
        return f"{name}()"
    dtype = entry["input_dtypes"][0]
    return f"{name}({sum(map(math.prod, entry['input_sizes']))} x {DTYPES.get(dtype, dtype.lower())})"


def _is_pending(entry: dict[str, Any]) -> bool:
    return not entry["retired"] and entry["state"] != "completed"


def _calls_of(entries: list[dict[str, Any]]) -> list[dict[str, object]]:
    by_number = {entry["collective_seq_id"]: entry for entry in entries if not entry.get("is_p2p")}
    numbers = sorted(by_number)
    first_pending = next((number for number in numbers if _is_pending(by_number[number])), None)
    calls: list[dict[str, object]] = []
    for index, number in enumerate(numbers, 1 - len(numbers)):
        if index > -MOST_TIMES or number == first_pending:
            calls.append({"number": number, "time": by_number[number]["time_created_ns"] / 1e9})
            if index > -MOST_CALLS or number == first_pending:
                calls[-1].update(text=_call_of(by_number[number]), is_pending=_is_pending(by_number[number]))
    return calls


def read(c10d: Any, may_wait: bool) -> dict[str, Any]:
    """This rank's groups with their latest calls, and a send or recv that is pending. Empty without a recorder.

    Unless its stack shows that it `may_wait`, a call of gloo's runs beside other work. A wait for NCCL may be anywhere.
    """
    dumps = _dumps(True)
    if not dumps and not hasattr(_native(), DUMPS["gloo"]):
        return {}
    facts: dict[str, Any] = {"groups": []}
    world = c10d._world
    sizes = {name: len(world.pg_group_ranks[group]) for group, name in list(world.pg_names.items())}
    facts["sizes"] = [{"name": name, "size": size} for name, size in sizes.items()]
    for backend, dump in dumps.items():
        by_group: dict[str, list[dict[str, Any]]] = {}
        for entry in dump.get("entries", ()):
            if entry["time_created_ns"] < _destroyed_ns:
                continue
            entry["retired"] |= backend == "gloo" and not may_wait
            by_group.setdefault(entry["process_group"][0], []).append(entry)
            if entry.get("is_p2p") and _is_pending(entry):
                facts.setdefault("call", _call_of(entry))
        for name, entries in by_group.items():
            if name in sizes:
                facts["groups"].append({"name": name, "backend": backend, "calls": _calls_of(entries)})
    return facts
