"""The main program of a Lua rank's Python: it answers that rank's calls until it is told to close."""

from __future__ import annotations

import atexit
import contextlib
import faulthandler
import gc
import io
import operator
import os
import signal
import sys
from collections.abc import Callable, Iterator
from typing import Any

from . import _codec, _failures, _link, _signals, _torch

# PyTorch's threads can deadlock while an interpreter that has a process group shuts down.
SECONDS_TO_FINALIZE = 5
HEARD = _codec.encode({"kind": "heard"})


def _import(name: str) -> object:
    try:
        __import__(name)
    except ModuleNotFoundError as error:
        if f"{name}.".startswith(f"{error.name}."):
            raise ModuleNotFoundError(f"{error} among the job's files, or in {sys.executable}") from None
        raise
    return sys.modules[name]


def _next(iterator: Iterator[object]) -> list[object]:
    """A list of the next item, which may be None; an empty one at the end."""
    try:
        return [next(iterator)]
    except StopIteration:
        return []


OPERATIONS: dict[str, Callable[..., object]] = {
    "call": lambda function, /, *arguments, **keywords: function(*arguments, **keywords),
    "getattr": getattr,
    "setattr": setattr,
    "getitem": operator.getitem,
    "setitem": operator.setitem,
    "len": len,
    "str": str,
    "is": operator.is_,
    "iter": iter,
    "next": _next,
    "ref": lambda holder, name: _codec.Uncopied(getattr(holder, name)),
    "import": _import,
    "init_torch": _torch.initialize,
}


def _perform(request: dict[str, Any]) -> object:
    try:
        _signals.is_interruptible = "is_late" not in request
        _signals.deliver()
        return OPERATIONS[request["operation"]](*request["arguments"], **request.get("keywords", {}))
    finally:
        _signals.is_interruptible = False


class _Server:
    def __init__(self, link: _link.Link) -> None:
        self.link = link
        self.pid = os.getpid()
        self.close_request: dict[str, Any] | None = None
        # By a signal's handler. The next call raises it.
        self.raised_between_calls: BaseException | None = None

    def answer(self, data: bytes) -> bytes:
        try:
            request = _codec.decode(data)
            if request["kind"] == "close":
                self.close_request = request
                return b""
            for number in request.get("dropped", ()):
                del _codec.objects[number]
            if self.raised_between_calls is not None:
                raised, self.raised_between_calls = self.raised_between_calls, None
                raise raised
            return _codec.encode({"kind": "result", "value": _perform(request)})
        except BaseException as error:
            # A child that the call has forked ends as it would in a script.
            if os.getpid() != self.pid:
                raise
            return _codec.encode(_failures.message_of(error))

    def exchange(self, reply: bytes) -> bytes:
        """Sends the reply to one request, and returns the next."""
        while True:
            try:
                self.link.skip_abandoned_answers()
                if reply:
                    self.link.queue(reply)
                    reply = b""
                self.link.flush()
                return self.link.receive()
            except (EOFError, ConnectionError):
                raise
            except BaseException as error:
                self.raised_between_calls = error

    def serve(self) -> None:
        reply = _codec.encode({"kind": "hello", "protocol": _link.PROTOCOL, "pid": self.pid})
        while self.close_request is None and os.getpid() == self.pid:
            # Between calls the rank isn't listening, so other threads' requests wait.
            with self.link.turn:
                try:
                    self.link.is_waiting = True
                    data = self.exchange(reply)
                except (EOFError, ConnectionError):
                    return
                finally:
                    self.link.is_waiting = False
            reply = self.answer(data)
        if self.raised_between_calls is not None:
            raise self.raised_between_calls
        if self.close_request and (self.close_request["owes_interrupt"] or _signals.is_pending()):
            _signals.run_own_handler()

    def finish(self) -> None:
        """Runs after the program's own exit handlers."""
        if os.getpid() != self.pid or not _torch.has_process_group():
            return
        # What follows may be cut short, and with it the closing of files.
        for value in gc.get_objects():
            if issubclass(type(value), (io.TextIOWrapper, io.BufferedWriter, io.BufferedRandom)):
                with contextlib.suppress(OSError, ValueError, RuntimeError):
                    value.flush()
        # NCCL first completes the work that is queued, however long that takes.
        if self.close_request and self.close_request["is_orderly"] and _torch.uses_nccl():
            _torch.leave_process_group()
        if self.close_request and self.raised_between_calls is None:
            self.link.offer({"kind": "finished"})
        signal.signal(signal.SIGALRM, signal.SIG_DFL)
        signal.alarm(SECONDS_TO_FINALIZE)


def _serve_stacks(path: str, number: int) -> None:
    descriptor = os.open(path, os.O_WRONLY | os.O_APPEND)
    # faulthandler goes back to this as Python shuts down.
    signal.signal(number, signal.SIG_IGN)
    # Other threads' frames can't be read safely while they run.
    faulthandler.enable(descriptor, all_threads=False)
    faulthandler.register(number, descriptor, all_threads=False)
    os.register_at_fork(after_in_child=faulthandler.disable)


def main(descriptor: int) -> None:
    link = _link.adopt(descriptor)
    start = _codec.decode(link.receive())
    server = _Server(link)
    atexit.register(server.finish)
    _serve_stacks(start["stack_file"], start["stack_signal"])
    _signals.take_over(start["rank_pid"], start["interrupt_signal"], lambda: link.send(HEARD))
    sys.argv[:] = start["argv"]
    sys.path[:0] = start["folders"]
    server.serve()
    hurry = sys.modules.get("jobrun_hurry")
    if hurry and server.close_request and not server.close_request["is_orderly"]:
        # This is a fork of launch.preload's, and a restart may be waiting.
        vars(hurry)["exit_status"] = 0
