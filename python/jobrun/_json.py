"""JSON on one line, as jobrun's Lua writes it: sorted keys, and "nan" and "inf" as text."""

from __future__ import annotations

import math
import re
from collections.abc import Mapping
from typing import Any

DEEPEST = 200
SPECIAL = re.compile('[\x00-\x1f\x7f"\\\\\ud800-\udfff]')
ESCAPES = {'"': '\\"', "\\": "\\\\", "\n": "\\n", "\r": "\\r", "\t": "\\t"}


def _escape(match: re.Match[str]) -> str:
    return ESCAPES.get(match[0]) or f"\\u{ord(match[0]):04x}"


def quote(text: str) -> str:
    return '"' + SPECIAL.sub(_escape, text) + '"'


def _float(number: float) -> str:
    if not math.isfinite(number):
        return f'"{number}"'
    for digits in 15, 16, 17:
        text = f"{number:.{digits}g}"
        if float(text) == number:
            break
    return text if "." in text or "e" in text else text + ".0"


def unwrapped(value: Any) -> Any:
    """What a tensor or a NumPy value holds; anything else as it is."""
    if not hasattr(value, "tolist"):
        return value
    if not getattr(value, "is_cpu", True):
        raise TypeError(f"reading a tensor on {value.device} would wait for that device; pass its .item() or .cpu()")
    return value.tolist()


def _key(key: object) -> str:
    if isinstance(key, str):
        return key
    if isinstance(key, (int, float)) and not isinstance(key, bool):
        return encode(key).strip('"')
    raise TypeError(f"the key {key!r} is neither text nor a number")


def encode(value: Any, depth: int = 1) -> str:
    value = unwrapped(value)
    if isinstance(value, float):
        return _float(value)
    if isinstance(value, str):
        return quote(value)
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, int):
        return str(int(value))
    if value is None:
        return "null"
    if depth > DEEPEST:
        raise TypeError(f"it contains itself, or is nested more than {DEEPEST} levels deep")
    if isinstance(value, (list, tuple)):
        return "[" + ", ".join([encode(item, depth + 1) for item in value]) + "]"
    if isinstance(value, Mapping):
        fields = {_key(key): item for key, item in value.items()}
        return "{" + ", ".join([f"{quote(key)}: {encode(fields[key], depth + 1)}" for key in sorted(fields)]) + "}"
    raise TypeError(f"a value of the type {type(value).__name__} cannot be written as JSON")
