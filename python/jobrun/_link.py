"""The socket to jobrun: to the Lua rank that started this Python, or else to the node's agent."""

from __future__ import annotations

import contextlib
import os
import socket
import threading
from typing import Any

from . import _codec, _facts, _signals
from ._errors import Error

PROTOCOL = 1
LENGTH_BYTES = 4
READ_BYTES = 64 * 1024


class Link:
    """Frames of a big-endian length and a message. A signal's handler may raise during any wait."""

    def __init__(self, connection: socket.socket) -> None:
        self.connection = connection
        # Whoever holds this may read.
        self.turn = threading.RLock()
        self._sending = threading.Lock()
        self._chunks: list[bytes] = []
        self._unread = bytearray()
        self._is_asking = False
        self._answers_due = 0

    def send(self, data: bytes) -> None:
        with self._sending:
            self.connection.sendall(len(data).to_bytes(LENGTH_BYTES, "big") + data, socket.MSG_NOSIGNAL)

    def offer(self, message: dict[str, Any]) -> None:
        """Sends a short message, unless that would mean waiting."""
        data = _codec.encode(message)
        frame = len(data).to_bytes(LENGTH_BYTES, "big") + data
        if self._sending.acquire(blocking=False):
            try:
                self.connection.send(frame, socket.MSG_NOSIGNAL | socket.MSG_DONTWAIT)
            except OSError:
                pass
            finally:
                self._sending.release()

    def receive(self) -> bytes:
        """Raises EOFError once the other side has gone."""
        unread = self._unread
        while True:
            end = LENGTH_BYTES + int.from_bytes(unread[:LENGTH_BYTES], "big")
            if len(unread) >= end:
                data = bytes(unread[LENGTH_BYTES:end])
                del unread[:end]
                return data
            if not self._chunks:
                # One call into C, so that no handler can raise between reading the bytes and keeping them.
                self._chunks.extend(map(self.connection.recv, (READ_BYTES,)))
            if not self._chunks[0]:
                raise EOFError
            unread += self._chunks[0]
            del self._chunks[0]

    def skip_abandoned_answers(self) -> None:
        while self._answers_due > 0:
            self.receive()
            self._answers_due -= 1

    def ask(self, request: dict[str, Any]) -> dict[str, Any]:
        data = _codec.encode(request)
        with self.turn:
            if self._is_asking:
                raise Error("a signal's handler can't call jobrun while the code that it interrupted is doing so")
            try:
                self._is_asking = True
                self.skip_abandoned_answers()
                with _signals.postponed:
                    self.send(data)
                    self._answers_due += 1
                    data = self.receive()
                    self._answers_due -= 1
            except (EOFError, ConnectionError):
                raise Error("jobrun has closed its connection to this rank") from None
            finally:
                self._is_asking = False
        answer = _codec.decode(data)
        if answer.get("is_interrupt"):
            _signals.raise_once(answer["problem"])
        if "problem" in answer:
            raise Error(answer["problem"])
        return answer


_link: Link | None = None
_connecting = threading.RLock()


def adopt(descriptor: int) -> Link:
    """Takes the socket that a Lua rank has passed on."""
    global _link
    os.set_inheritable(descriptor, False)
    _link = Link(socket.socket(fileno=descriptor))

    return _link


def _connect() -> Link:
    name = os.environ.get("JOBRUN_AGENT", "")
    if not name.startswith("@"):
        raise Error("only the rank's own Python can call this, and no process that it has started")
    link = Link(socket.socket(socket.AF_UNIX))
    try:
        # Whatever socket.setdefaulttimeout says.
        link.connection.settimeout(None)
        link.connection.connect("\0" + name[1:])
        link.send(_codec.encode({"kind": "hello", "protocol": PROTOCOL, "rank": _facts.rank}))
    except OSError as error:
        link.connection.close()
        raise Error(f"cannot reach jobrun at {name}: {error.strerror}") from None
    return link


def _current() -> Link:
    global _link
    with _connecting:
        if _link is None:
            _link = _connect()
        return _link


def _forget() -> None:
    """A forked child must neither speak on its parent's socket nor keep it open."""
    global _link, _connecting
    if _link is not None:
        _link.connection.close()
    _link, _connecting = None, threading.RLock()


os.register_at_fork(after_in_child=_forget)


def should_stop() -> bool:
    """Collective: true on all ranks at the same call, once a stop was requested."""
    return bool(_current().ask({"kind": "should_stop"})["value"])


def gather(text: str, *, to_all: bool) -> list[str]:
    """Collective: every rank's text, in rank order. Unless `to_all`, only rank 0 gets them."""
    texts = _current().ask({"kind": "gather", "text": text, "to_all": to_all}).get("texts", {})
    return [texts[number] for number in range(1, len(texts) + 1)]


def tell_step(step: int) -> None:
    """It is only for `jobrun status`, so it never waits and never fails."""
    with contextlib.suppress(Error):
        _current().offer({"kind": "step", "step": step})
