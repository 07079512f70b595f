"""An exception, as the message that tells the Lua rank of it."""

from __future__ import annotations

import os
import traceback
from typing import Any

from ._errors import Interrupted

PACKAGE = os.path.dirname(__file__) + os.sep
# The rank's report has room for 12 KiB.
LONGEST_START, LONGEST_END, LONGEST_HEADLINE = 2000, 6000, 1000
# How gloo, NCCL and PyTorch's store say that the other end has gone. Gloo raises a plain RuntimeError.
LOST_PEER = (
    "connection closed by peer",
    "connection reset",
    "connection refused",
    "connection was likely closed",
    "broken pipe",
    "ncclremoteerror",
    "remote process exited",
    "failed to recv",
    "socket closed",
)


def _hide_own_frames(summary: traceback.TracebackException) -> None:
    summary.stack[:] = [
        frame for frame in summary.stack if not frame.filename.startswith((PACKAGE, "<frozen importlib"))
    ]
    for other in summary.__cause__, summary.__context__, *(getattr(summary, "exceptions", None) or ()):
        if other is not None:
            _hide_own_frames(other)


def _text_of(error: BaseException) -> str:
    """The exception's own line comes first too, since some reports have room for only one."""
    summary = traceback.TracebackException.from_exception(error)
    _hide_own_frames(summary)
    text = "".join(summary.format()).rstrip()
    # A syntax error's place comes before that line, and is indented.
    headline = next(line for line in summary.format_exception_only() if not line.startswith(" ")).splitlines()[0]
    data = text.encode(errors="backslashreplace").replace(b"\0", b"\\0")
    if len(data) > LONGEST_START + LONGEST_END:
        start, end = data[:LONGEST_START], data[-LONGEST_END:]
        # At whole lines, where there are any.
        data = start.rsplit(b"\n", 1)[0] + b"\n  ...\n" + end.split(b"\n", 1)[-1]
    if text.startswith(headline):
        return data.decode(errors="ignore")
    return headline[:LONGEST_HEADLINE].replace("\0", "\\0") + "\n" + data.decode(errors="ignore")


def _has_lost_peer(error: BaseException) -> bool:
    seen = set()
    cause: BaseException | None = error
    while cause is not None and id(cause) not in seen:
        seen.add(id(cause))
        if isinstance(cause, RuntimeError) and any(sign in repr(cause.args).lower() for sign in LOST_PEER):
            return True
        cause = cause.__cause__ or cause.__context__
    return False


def _exit_of(error: SystemExit) -> dict[str, Any]:
    places = [frame for frame in traceback.extract_tb(error.__traceback__) if not frame.filename.startswith(PACKAGE)]
    text = f"{places[-1].filename}:{places[-1].lineno}: " if places else ""
    if error.code is None or isinstance(error.code, int):
        status = int(error.code or 0) % 256
        return {"kind": "exit", "status": status, "text": f"{text}Python exited with status {status}"}
    return {"kind": "exit", "status": 1, "text": f"{text}Python exited with status 1: {error.code}"}


def message_of(error: BaseException) -> dict[str, Any]:
    if isinstance(error, SystemExit):
        return _exit_of(error)
    if isinstance(error, Interrupted):
        return {"kind": "interrupted", "text": str(error)}
    return {"kind": "error", "text": _text_of(error), "has_lost_peer": _has_lost_peer(error)}
