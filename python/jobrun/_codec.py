"""Messages as bytes. The other side is rank/python/codec.lua, or for a program data/values.lua.

A message is `{`, names and values in turn, and `n`. Lists, tuples, dicts and handles pass only to and from a Lua rank.
"""

from __future__ import annotations

import itertools
import struct
from typing import Any

DEEPEST = 200
TAGGED_INTEGER = struct.Struct("<cq")
TAGGED_FLOAT = struct.Struct("<cd")
CONSTANTS = {b"t": True, b"f": False, b"z": None}

# The objects that Lua has a handle to, by its number.
objects: dict[int, object] = {}
_numbers = itertools.count(1)


class Uncopied:
    """Makes a handle of a value that would be copied."""

    def __init__(self, value: object) -> None:
        self.value = value


def _bytes_of(text: str) -> bytes:
    try:
        return text.encode("utf-8", "surrogateescape")
    except UnicodeEncodeError:
        return text.encode("utf-8", "surrogatepass")


def _has_nan_key(value: dict[object, object]) -> bool:
    return any(type(key) is float and key != key for key in value)


def _encode(value: Any, pieces: list[bytes], handles: dict[int, object], depth: int) -> None:
    kind = type(value)
    if kind is str or kind is bytes:
        data = _bytes_of(value) if kind is str else value
        pieces += TAGGED_INTEGER.pack(b"s", len(data)), data
    elif kind is int and -(2**63) <= value < 2**63:
        pieces.append(TAGGED_INTEGER.pack(b"i", value))
    elif kind is float:
        pieces.append(TAGGED_FLOAT.pack(b"d", value))
    elif kind is bool:
        pieces.append(b"t" if value else b"f")
    elif value is None:
        pieces.append(b"z")
    elif depth > DEEPEST:
        raise ValueError(
            f"the value contains itself, or is nested more than {DEEPEST} levels deep; python.ref leaves it in Python"
        )
    elif kind is list or kind is tuple:
        items = tuple(value)
        pieces.append(TAGGED_INTEGER.pack(b"[" if kind is list else b"(", len(items)))
        for item in items:
            _encode(item, pieces, handles, depth + 1)
    elif kind is dict and not _has_nan_key(value):
        entries = tuple(value.items())
        pieces.append(TAGGED_INTEGER.pack(b"m", len(entries)))
        for key, item in entries:
            _encode(key, pieces, handles, depth + 1)
            _encode(item, pieces, handles, depth + 1)
    else:
        number = next(_numbers)
        handles[number] = value.value if kind is Uncopied else value
        pieces.append(TAGGED_INTEGER.pack(b"h", number))


def encode(message: dict[str, Any]) -> bytes:
    pieces = [b"{"]
    handles: dict[int, object] = {}
    for name, value in message.items():
        _encode(name, pieces, handles, 1)
        _encode(value, pieces, handles, 1)
    pieces.append(b"n")
    objects.update(handles)
    return b"".join(pieces)


def _decode(data: bytes, at: int) -> tuple[Any, int]:
    tag = data[at : at + 1]
    if tag in CONSTANTS:
        return CONSTANTS[tag], at + 1
    if tag == b"d":
        return TAGGED_FLOAT.unpack_from(data, at)[1], at + 9
    if tag == b"{":
        fields = {}
        at += 1
        while data[at : at + 1] != b"n":
            name, at = _decode(data, at)
            fields[name], at = _decode(data, at)
        return fields, at + 1
    number = TAGGED_INTEGER.unpack_from(data, at)[1]
    at += 9
    if tag == b"s":
        return data[at : at + number].decode("utf-8", "surrogateescape"), at + number
    if tag == b"i":
        return number, at
    if tag == b"h":
        return objects[number], at
    items = []
    for _ in range(2 * number if tag == b"m" else number):
        item, at = _decode(data, at)
        items.append(item)
    if tag == b"m":
        return dict(zip(items[::2], items[1::2])), at
    return (items if tag == b"[" else tuple(items)), at


def decode(data: bytes) -> dict[str, Any]:
    message: dict[str, Any] = _decode(data, 0)[0]
    return message
