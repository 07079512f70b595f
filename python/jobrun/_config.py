"""The description. JSON has neither tuples nor infinities, so JOBRUN_CONFIG_TYPES says where they are."""

from __future__ import annotations

import json
import os
from typing import Any

from . import _facts

NON_FINITE = ("inf", "-inf", "nan")


def _with_floats(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _with_floats(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_with_floats(item) for item in value]
    if value in NON_FINITE:
        return float(value)
    return value


def _holder(root: Any, path: list[Any]) -> Any:
    for key in path[:-1]:
        root = root[key]
    return root


def config() -> dict[str, Any]:
    """A fresh copy of the resolved description. Its nulls are None, and its pairs are tuples."""
    if _facts.is_alone:
        return {}
    with open(os.environ["JOBRUN_CONFIG"], encoding="utf-8") as file:
        description: dict[str, Any] = json.load(file)
    types = json.loads(os.environ.get("JOBRUN_CONFIG_TYPES", "{}"))
    if not types.get("keeps_all_texts"):
        description = _with_floats(description)
    for kind, convert in ("texts", str), ("pairs", tuple), ("lists_of_pairs", lambda pairs: list(map(tuple, pairs))):
        for path in types.get(kind, []):
            holder = _holder(description, path)
            holder[path[-1]] = convert(holder[path[-1]])
    return description
