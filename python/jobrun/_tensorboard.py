"""Scalars as the records of a TensorBoard event file: protocol buffers, each between two checksums."""

from __future__ import annotations

import math
import struct


def _crc_of_byte(crc: int) -> int:
    for _ in range(8):
        crc = (crc >> 1) ^ ((crc & 1) * 0x82F63B78)
    return crc


CRC_TABLE = [_crc_of_byte(byte) for byte in range(256)]


def _checksum(data: bytes) -> bytes:
    """CRC-32C, masked."""
    crc = 0xFFFFFFFF
    for byte in data:
        crc = CRC_TABLE[(crc ^ byte) & 0xFF] ^ (crc >> 8)
    crc ^= 0xFFFFFFFF
    return struct.pack("<I", (((crc >> 15) | (crc << 17)) + 0xA282EAD8) & 0xFFFFFFFF)


def _varint(number: int) -> bytes:
    if number < 0x80:
        return bytes((number,))
    return bytes((number & 0x7F | 0x80,)) + _varint(number >> 7)


def _nested(field: int, data: bytes) -> bytes:
    return bytes((field << 3 | 2,)) + _varint(len(data)) + data


def _record(time: float, fields: bytes) -> bytes:
    event = struct.pack("<Bd", 1 << 3 | 1, time) + fields
    length = struct.pack("<Q", len(event))
    return length + _checksum(length) + event + _checksum(event)


def _simple_value(number: float) -> bytes:
    try:
        return struct.pack("<Bf", 2 << 3 | 5, number)
    except (OverflowError, struct.error):
        return _simple_value(math.inf if number > 0 else -math.inf)


def first_record(time: float) -> bytes:
    return _record(time, _nested(3, b"brain.Event:2"))


def scalars(time: float, step: int, metrics: dict[str, object]) -> bytes:
    """What is no number is left out."""
    values = []
    for name, value in metrics.items():
        if isinstance(value, (int, float)) and not isinstance(value, bool):
            values.append(_nested(1, _nested(1, name.encode(errors="replace")) + _simple_value(value)))
    return _record(time, bytes((2 << 3,)) + _varint(step % 2**64) + _nested(5, b"".join(values)))
