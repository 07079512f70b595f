"""The socket to jobrun: to the Lua rank that started this Python, or else to the node's agent."""

from __future__ import annotations

import contextlib
import os
import signal
import socket
import threading
from types import FrameType
from typing import Any

from . import _codec, _facts, _signals
from ._errors import Error

PROTOCOL = 1
LENGTH_BYTES = 4
READ_BYTES = 64 * 1024
STOP_SIGNALS = (signal.SIGTERM, signal.SIGHUP, signal.SIGUSR1, signal.SIGUSR2)
SHOULD_STOP = _codec.encode({"kind": "should_stop"})


def _framed(data: bytes) -> bytes:
    return len(data).to_bytes(LENGTH_BYTES, "big") + data


class Link:
    """Frames of a big-endian length and a message.

    A signal's handler may raise as soon as a system call returns, and no byte may be lost or sent twice then. So
    `list.extend(map(...))` makes each call and keeps its result, with no bytecode in between.
    """

    def __init__(self, connection: socket.socket) -> None:
        self.connection = connection
        # Whoever holds this may read.
        self.turn = threading.RLock()
        self._sending = threading.RLock()
        self._unsent = bytearray()
        self._counts: list[int] = []
        self._chunks: list[bytes] = []
        self._unread = bytearray()
        # Then a handler that interrupts the reader must not read.
        self.is_waiting = False
        self._answers_due = 0

    def queue(self, data: bytes) -> None:
        with self._sending:
            self._unsent += _framed(data)

    def flush(self) -> None:
        with self._sending:
            while self._unsent:
                if not self._counts:
                    self._counts.extend(map(self.connection.send, (self._unsent,), (socket.MSG_NOSIGNAL,)))
                del self._unsent[: self._counts[0]], self._counts[0]

    def send(self, data: bytes) -> None:
        self.queue(data)
        self.flush()

    def offer(self, message: dict[str, Any]) -> None:
        """Sends a short message, unless that would mean waiting."""
        frame = _framed(_codec.encode(message))
        if self._sending.acquire(blocking=False):
            try:
                if not self._unsent:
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
                self._chunks.extend(map(self.connection.recv, (READ_BYTES,)))
            if not self._chunks[0]:
                raise EOFError
            unread += self._chunks[0]
            del self._chunks[0]

    def skip_abandoned_answers(self) -> None:
        while self._answers_due > 0:
            self.flush()
            self.receive()
            self._answers_due -= 1

    def ask(self, data: bytes) -> dict[str, Any]:
        with self.turn:
            if self.is_waiting:
                raise Error("a signal's handler can't make a collective call while Python waits for jobrun; set a flag")
            try:
                self.is_waiting = True
                self.skip_abandoned_answers()
                with _signals.postponed:
                    self.queue(data)
                    self._answers_due += 1
                    self.flush()
                    data = self.receive()
                    self._answers_due -= 1
            except (EOFError, ConnectionError):
                raise Error("jobrun has closed its connection to this rank") from None
            finally:
                self.is_waiting = False
        answer = _codec.decode(data)
        if answer.get("is_interrupt"):
            _signals.raise_once(answer["problem"])
        if "problem" in answer:
            raise Error(answer["problem"])
        return answer


_link: Link | None = None
_connecting = threading.RLock()
_has_polled = False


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
    for number in STOP_SIGNALS:
        if signal.getsignal(number) is _ask_agent_about:
            signal.signal(number, signal.SIG_DFL)


os.register_at_fork(after_in_child=_forget)


def _ask_agent_about(number: int, frame: FrameType | None) -> None:
    """Schedulers signal every process. What the agent takes for no request to stop has its usual effect."""
    # On a connection of its own, since the code that was interrupted may be using the other.
    with contextlib.suppress(Error):
        link = _connect()
        with link.connection:
            if link.ask(_codec.encode({"kind": "signal", "number": number}))["value"]:
                return
    signal.signal(number, signal.SIG_DFL)
    signal.raise_signal(number)


def _take_unhandled_signals() -> None:
    global _has_polled
    _has_polled = True
    if "JOBRUN_AGENT" in os.environ and threading.current_thread() is threading.main_thread():
        for number in STOP_SIGNALS:
            if signal.getsignal(number) == signal.SIG_DFL:
                signal.signal(number, _ask_agent_about)


def should_stop() -> bool:
    """Collective: true on all ranks at the same call, once a stop was requested."""
    if _facts.is_alone:
        return False
    must_stop = bool(_current().ask(SHOULD_STOP)["value"])
    if not _has_polled:
        _take_unhandled_signals()
    return must_stop


def gather(text: str, *, to_all: bool) -> list[str]:
    """Collective: every rank's text, in rank order. Unless `to_all`, only rank 0 gets them."""
    if _facts.is_alone:
        return [text]
    request = _codec.encode({"kind": "gather", "text": text, "to_all": to_all})
    texts = _current().ask(request).get("texts", {})
    return [texts[number] for number in range(1, len(texts) + 1)]


def tell_step(step: int) -> None:
    """It is only for `jobrun status`, so it never waits and never fails."""
    with contextlib.suppress(Error):
        _current().offer({"kind": "step", "step": step})
